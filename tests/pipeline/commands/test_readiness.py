"""`/readyz`, which decides whether a new pod replaces an old one."""

import json
from contextlib import suppress

import pytest
from pymysql import OperationalError

from support.deployment import TAILRACE
from support.waiting import eventually
from support.web import get
from tailrace_control.local.process import Child
from tailrace_control.local.server import HOST, free_port

pytestmark = pytest.mark.slow

LOCKED_OUT = 503, "it cannot log in to its database\n"


@pytest.mark.parametrize("service", ["capture", "writer"])
def test_a_process_is_ready_only_while_it_can_log_in(source, mysql, schema, deploy, service):
    source.run("CREATE TABLE t (id INT PRIMARY KEY)")
    deployment = deploy(f"{schema}.*", targets=["mysql"]).start().catch_up()
    settings, listen = json.loads(deployment.file.read_text()), f"{HOST}:{free_port()}"
    capture = service == "capture"
    database, section = (source, settings["source"]) if capture else (mysql, settings["targets"]["mysql"])
    section["url"] = f"mysql://{schema}:word@{HOST}:{database.server.port}"
    (file := deployment.folder / "new.yaml").write_text(json.dumps(settings))
    command = [*TAILRACE, service, file, *([] if capture else ["mysql"]), "--listen", listen]
    deployment.children["new"] = Child(command, log=deployment.folder / "log")
    eventually(lambda: get(listen, "/readyz") == LOCKED_OUT)
    assert get(listen, "/healthz")[0] == 200

    database.run("SET sql_log_bin = 0", f"CREATE USER {schema} IDENTIFIED BY 'word'", f"GRANT ALL ON *.* TO {schema}")
    eventually(lambda: get(listen, "/readyz")[0] == 200)
    deployment.kill("capture" if capture else "mysql")
    deployment.catch_up()

    database.run(f"DROP USER {schema}")
    for (session,) in database.run(f"SELECT id FROM information_schema.processlist WHERE user = '{schema}'"):
        with suppress(OperationalError):  # it has ended by itself
            database.run(f"KILL {session}")
    eventually(lambda: get(listen, "/readyz") == LOCKED_OUT)
