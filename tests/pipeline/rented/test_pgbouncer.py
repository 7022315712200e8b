"""A real PgBouncer, which must be on PATH."""

import os
import shutil
from contextlib import closing

import psycopg
import pytest

from support.waiting import eventually
from tailrace.errors import TailraceError
from tailrace.net.postgresql_login import log_in
from tailrace.net.urls import Address
from tailrace_control.local.process import Child
from tailrace_control.local.server import HOST, free_port, is_free
from tailrace_writers.targets.postgresql.connection import Connection

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("pgbouncer"), reason="needs pgbouncer on PATH")]


@pytest.fixture
def pooler(tmp_path, postgres_server):
    """Starts one, and returns its URL."""
    children = []

    def start(**settings):
        port, server = free_port(), f"host={HOST} port={postgres_server.port} user=postgres"
        settings = {"listen_addr": HOST, "listen_port": port, "unix_socket_dir": "", "auth_type": "any", **settings}
        lines = ["[databases]", f"postgres = {server}", "[pgbouncer]", *(f"{k} = {v}" for k, v in settings.items())]
        tmp_path.chmod(0o755)
        (config := tmp_path / "pgbouncer.ini").write_text("\n".join([*lines, ""]))
        config.chmod(0o644)
        user = None if os.getuid() else "nobody"
        children.append(Child(["pgbouncer", config.name], log=tmp_path / "pgbouncer.log", cwd=tmp_path, user=user))
        eventually(lambda: not is_free(port))
        return f"postgresql://postgres@{HOST}:{port}/postgres"

    yield start
    for child in children:
        child.kill()


@pytest.mark.parametrize("mode", ["transaction", "statement"])
@pytest.mark.parametrize(("idle", "round_robin"), [(1, 0), (2, 1), (5, 1), (5, 0)])
def test_a_pool_that_shares_sessions_is_refused_before_anything_is_set(pooler, mode, idle, round_robin):
    url = pooler(pool_mode=mode, server_round_robin=round_robin)
    others = [psycopg.connect(url, autocommit=True) for _ in range(idle)]
    for other in others:
        other.pgconn.send_query(b"SELECT pg_sleep(0.3)")  # at once, so that the pool opens as many
    for other in others:
        list(iter(other.pgconn.get_result, None))
    with pytest.raises(TailraceError, match="pool_mode = session"):
        Connection(Address.parse(url))
    for other in others:
        with other:
            assert other.execute("SHOW lock_timeout").fetchone() == ("0",)


def test_a_full_pool_in_session_mode_is_taken(pooler):
    with closing(log_in(Address.parse(pooler(pool_mode="session", default_pool_size=1)), "target")) as link:
        assert link.execute("SELECT 1").fetchone() == (1,)


def test_check_refuses_transaction_mode_and_a_pipeline_runs_in_session_mode(source, schema, deploy, pooler):
    source.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    deployment = deploy(f"{schema}.*", targets=["postgres"], each={"url": pooler(pool_mode="transaction")})
    checked = deployment.command("check")
    assert checked.returncode == 1 and "pool_mode = session" in " ".join(checked.stdout.split())
    deployment.settings["targets"]["postgres"]["url"] = pooler(pool_mode="session")
    deployment.save()
    deployment.start().catch_up()
    deployment.kill("postgres")
    source.run("ALTER TABLE t ADD v INT", "INSERT INTO t VALUES (2, 2)")
    deployment.start().assert_equal(schema)
