"""A real Redis cluster of three primaries, which takes only TLS and a password."""

from contextlib import ExitStack, closing
from urllib.parse import quote

import pytest

from support.secured import PASSWORD, SecuredRedis
from support.waiting import eventually
from tailrace.config.pipeline import Pipeline
from tailrace.errors import Unavailable
from tailrace.model.table import TableName
from tailrace.runtime.reports import ServiceReport, TableReport
from tailrace.runtime.status_store import StatusStore
from tailrace_control.local.server import HOST, free_port

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def nodes(tmp_path_factory, authority, files):
    with ExitStack() as started:
        nodes, buses = [], [free_port() for _ in range(3)]
        for bus, slots in zip(buses, [(0, 5460), (5461, 10922), (10923, 16383)], strict=True):
            settings = "cluster-enabled yes", "tls-cluster yes", f"cluster-port {bus}"
            node = SecuredRedis(tmp_path_factory.mktemp("node"), authority, files, *settings)
            nodes.append(started.enter_context(closing(node)))
            node.client().execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            node.client().execute_command("CLUSTER", "MEET", HOST, nodes[0].port, buses[0])
        eventually(lambda: all(node.client().cluster("info")["cluster_state"] == "ok" for node in nodes))
        yield nodes


def url_of(node, authority, user="", database=0):
    return f"rediss://{user}:{quote(PASSWORD, safe='')}@localhost:{node.port}/{database}?ssl_ca_certs={authority.file}"


def store(url):
    return StatusStore(Pipeline.model_construct(name="shop", redis=url))


def test_a_pipeline_runs_on_a_cluster(source, schema, deploy, nodes, authority):
    source.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    deployment = deploy(f"{schema}.*", targets=["postgres"], redis=url_of(nodes[0], authority))
    assert (checked := deployment.command("check")).returncode == 0, checked.stdout + checked.stderr
    deployment.start().assert_equal(schema)
    assert deployment.table(f"{schema}.t").state == "live"
    assert (verified := deployment.command("verify")).returncode == 0, verified.stdout + verified.stderr
    status_store = StatusStore(deployment.pipeline)
    assert {service for service, _ in status_store.leases()} == {"capture", "router", "writer:postgres"}
    assert sum(bool(node.client().dbsize()) for node in nodes) > 1 and "could not report" not in deployment.log
    deployment.kill()
    status_store.clear()
    assert not any(node.client().keys(f"*{deployment.name}*") for node in nodes)


def test_reports_follow_a_slot_that_moves(nodes, authority):
    status_store, table = store(url_of(nodes[0], authority)), TableReport(TableName("a", "t"), "live")
    status_store.try_posting()
    clients = [node.client() for node in nodes]
    slot = clients[0].execute_command("CLUSTER", "KEYSLOT", "tailrace:shop:service:capture:0")
    heir = clients[0].execute_command("CLUSTER", "MYID")
    for client in clients:
        client.execute_command("CLUSTER", "SETSLOT", slot, "NODE", heir)
    status_store.post("capture", 0, ServiceReport(), {1: table}, whole=True)
    assert status_store.tables("capture") == {1: table} and len(clients[0].keys("tailrace:shop:*")) == 2


def test_what_cannot_work_is_refused(nodes, authority):
    with pytest.raises(Unavailable, match="a cluster has only that database"):
        store(url_of(nodes[0], authority, database=3)).try_posting()
    for node in nodes:
        node.client().execute_command("ACL", "SETUSER", "blind", "on", f">{PASSWORD}", "~*", "+@all", "-cluster")
    for node in nodes:
        with pytest.raises(Unavailable, match="CLUSTER SLOTS"):
            store(url_of(node, authority, "blind")).try_posting()


def test_a_single_server_keeps_its_keys(redis_server):
    status_store = store(redis_server.url)
    status_store.post("capture", 0, ServiceReport(), {1: TableReport(TableName("a", "t"), "live")}, whole=True)
    assert status_store.stored_keys() == ["tailrace:shop:service:capture:0", "tailrace:shop:tables:capture:0"]
    status_store.clear()
