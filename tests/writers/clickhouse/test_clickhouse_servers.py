"""TLS, logins, outages and replicas, each on servers of its own."""

import re
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import pytest

from support.certificates import Authority
from support.clickhouse import Front, is_listening
from support.clickhouse.driving import Driver
from support.tables import BIGINT, INT, VARCHAR, table_of
from support.waiting import eventually
from tailrace.errors import Untrusted
from tailrace_control.local.process import Child
from tailrace_control.local.server import free_port
from tailrace_writers.api import Blocked, Refused, TableName, TailraceError, Unavailable
from tailrace_writers.targets.clickhouse import ClickHouseWriter
from tailrace_writers.targets.clickhouse.names import literal

pytestmark = pytest.mark.slow

PLAIN = table_of({"id": INT, "v": VARCHAR, "n": INT})
PAGE = Path(__file__).parents[3] / "docs/reference/targets/clickhouse.md"
NAME = TableName("shop", "t")
CONFIG = """<clickhouse>
  <zookeeper><node><host>127.0.0.1</host><port>{keeper}</port></node></zookeeper>
  <macros><shard>1</shard><replica>{replica}</replica></macros>
  <remote_servers>
    <two><shard>{host}</shard><shard>{host}</shard></two>
    <one><shard>{host}</shard></one>
  </remote_servers>
</clickhouse>"""


def writer_for(url, **options):
    return ClickHouseWriter(url, ClickHouseWriter.Options(**options), "p/t")


def test_tls_is_verified_and_the_password_is_checked(tmp_path):
    authority = Authority(tmp_path)
    certificate, key = authority.issue("127.0.0.1")
    with closing(Front(tmp_path, certificate=certificate, key=key, password="pa:ss")) as front:
        url, trusting = front.target["url"], {"ca_file": str(authority.file), "password": "pa:ss"}
        assert Driver({"url": url, "options": trusting}).create(PLAIN, [(1, "a", 1)]).select() == [(1, "a", 1)]
        with pytest.raises(Untrusted, match="is not trusted"):
            writer_for(url, tls=True).exists(NAME)
        with pytest.raises(Untrusted, match="mismatch"):
            writer_for(url.replace("127.0.0.1", "localhost"), **trusting).exists(NAME)
        with pytest.raises(TailraceError, match="refused the login") as refused:
            writer_for(url, **trusting | {"password": "a secret"}).exists(NAME)
        assert "secret" not in str(refused.value)


def configured(folder, user, profile="", others=""):
    """Return a front whose user has these elements in users.xml, since chdb can create no users or grants."""
    users = f"<users><default><password/><profile>default</profile>{user}</default>{others}</users>"
    profiles = f"<profiles><default>{profile}</default></profiles>"
    (folder / "users.xml").write_text(f"<clickhouse>{profiles}{users}</clickhouse>")
    (folder / "config.xml").write_text(f"<clickhouse><users_config>{folder}/users.xml</users_config></clickhouse>")
    return closing(Front(folder, config=folder / "config.xml"))


def test_the_documented_grants_are_enough_and_a_lacking_one_is_named(tmp_path):
    grants = re.findall(
        r"^(GRANT .*?) TO tailrace;", PAGE.read_text().partition("On a cluster")[0], re.MULTILINE | re.DOTALL
    )
    grants.append("GRANT CREATE TEMPORARY TABLE, CREATE ARBITRARY TEMPORARY TABLE, FILE ON *.*")  # for the front itself
    with configured(tmp_path, f"<grants>{''.join(f'<query>{each}</query>' for each in grants)}</grants>") as front:
        driver = Driver(front.target).create(PLAIN, [(1, "a", 1)], NAME, order_by=["v"])
        assert driver.alter(table_of({"id": INT, "w": VARCHAR, "n": BIGINT, "added": INT}))
        assert driver.alter(table_of({"id": INT, "w": VARCHAR}))
        driver.writer.truncate(NAME)
        assert not driver.writer.additions(NAME, None) and not driver.writer.problems([replace(PLAIN, name=NAME)])
        driver.recopy([(2, "b")])
        driver.writer.rename(NAME, TableName("shop", "u"))
        assert list(driver.writer.read_back(TableName("shop", "u"), driver.table, None)) == [(2, "b")]
        with pytest.raises(Refused) as refused:
            driver.create(PLAIN)
        assert refused.value.remedy.startswith("grant CREATE DATABASE to the user")


def test_grants_and_policies_on_the_data_table_are_additions_and_those_on_the_view_are_not(tmp_path):
    with closing(Front(tmp_path)) as front:
        data = Driver(front.target).create(PLAIN, name=NAME).data.split("`")[3]
    for table, found in (
        (NAME.table, []),
        (data, ["grant of SELECT to analyst", "row policy analyst", "row policy default"]),
    ):
        policy = f"<databases><shop><{table}><filter>id = 1</filter></{table}></shop></databases>"
        analyst = f"<analyst><password/><grants><query>GRANT SELECT ON shop.{table}</query></grants>{policy}</analyst>"
        with configured(tmp_path, "<access_management>1</access_management>", others=analyst) as front:
            assert sorted(map(str, writer_for(front.target["url"]).additions(NAME, PLAIN))) == found


def test_a_profile_cannot_make_inserts_asynchronous(tmp_path):
    with configured(tmp_path, "", "<async_insert>1</async_insert><final>1</final>") as front:
        settings = "SELECT value FROM system.settings WHERE name IN ('final', 'async_insert')"
        assert writer_for(front.target["url"])._client.rows(settings) == [["0"], ["0"]]


def test_a_profile_that_cuts_results_short_is_refused(tmp_path):
    with configured(tmp_path, "", "<limit>1</limit>") as front, pytest.raises(TailraceError, match="user's profile"):
        writer_for(front.target["url"]).exists(NAME)


def test_rows_outlive_a_killed_server(tmp_path):
    with closing(Front(tmp_path)) as front:
        driver = Driver(front.target).create(PLAIN, [(1, "a", 1)])
        front.close()
        with pytest.raises(Unavailable, match="cannot be reached"):
            driver.write([(2, "b", 2)])
        front.start()
        driver.write([(2, "b", 2)])
        assert driver.select() == [(1, "a", 1), (2, "b", 2)]


@pytest.mark.parametrize("url", ["clickhouse://127.0.0.1/shop", "clickhouse://127.0.0.1?secure=1", "clickhouse://"])
def test_a_url_with_more_or_less_than_a_server_is_refused(url):
    with pytest.raises(TailraceError, match="has a database or parameters, or no host"):
        writer_for(url)


@pytest.fixture(scope="module")
def replicated(tmp_path_factory):
    """The engine with a real ZooKeeper, whose jars come with PySpark."""
    if not (spark := find_spec("pyspark")):
        pytest.skip("PySpark is not installed; `make test-all` installs it")
    folder, port = tmp_path_factory.mktemp("replicated"), free_port()
    (folder / "zoo.cfg").write_text(f"clientPortAddress=127.0.0.1\nclientPort={port}\ndataDir={folder}/zookeeper\n")
    java = ["java", "-Xmx128m", "-Dzookeeper.admin.enableServer=false", "-cp", f"{Path(spark.origin).parent}/jars/*"]
    command = [*java, "org.apache.zookeeper.server.ZooKeeperServerMain", str(folder / "zoo.cfg")]
    with ExitStack() as stack:
        stack.enter_context(Child(command, log=folder / "zookeeper.log"))
        eventually(lambda: is_listening(port))
        host = f"<replica><host>127.0.0.1</host><port>{free_port()}</port></replica>"
        (folder / "config.xml").write_text(CONFIG.format(keeper=port, replica="a", host=host))
        yield stack.enter_context(closing(Front(folder, config=folder / "config.xml"))).target


def test_a_replicated_table_is_created_and_steps_aside_while_it_is_read_only(replicated):
    """chdb cannot serve parts to other replicas, so its replicated tables never leave that state."""
    driver = Driver(replicated, replicated=True, replica_path="/tailrace/{database}/{table}")
    driver.create(PLAIN, order_by=["v"])
    found = driver.reader.query(f"SELECT engine FROM system.replicas WHERE database = '{driver.name.schema}'")
    assert found == [("ReplicatedReplacingMergeTree",)] and driver.select() == []
    with pytest.raises(Blocked, match="TABLE_IS_READ_ONLY"):
        driver.write([(1, "a", 1)])


def test_replication_is_refused_where_it_would_reach_no_other_server(replicated):
    with pytest.raises(Refused, match="would have no other replicas"):
        Driver(replicated, replicated=True).create(PLAIN)


def test_an_insert_without_its_quorum_is_not_accepted(replicated):
    driver = Driver(replicated, replicated=True, replica_path="/tailrace/{database}/{table}", quorum=2).create(PLAIN)
    with pytest.raises(Unavailable, match="TOO_FEW_LIVE_REPLICAS"):
        driver.write([(1, "a", 1)])


@pytest.mark.parametrize(("cluster", "cause"), [("two", "has 2 shards"), ("none", "has no cluster none")])
def test_a_cluster_that_is_not_one_shard_is_refused(replicated, cluster, cause):
    driver = Driver(replicated, cluster=cluster)
    assert [cause in problem.cause for problem in driver.writer.problems([PLAIN])] == [True]
    with pytest.raises(Refused, match=cause):
        driver.create(PLAIN)


def test_every_statement_for_a_cluster_parses_and_every_read_follows_a_sync(replicated, monkeypatch):
    """chdb has no distributed DDL. So it parses each statement as it is, and then runs it as for one server."""
    driver, sent = Driver(replicated, cluster="one", quorum=1), []
    query = driver.writer._client._driver.raw_query

    def locally(sql, **how):
        sent.append(driver.reader.query(f"SELECT formatQuerySingleLine({literal(sql)})")[0][0])
        sql = re.sub(r"Replicated(\w+\()'.*?', '.*?', ", r"\1", sql.replace(" ON CLUSTER `one`", ""))
        return query("SELECT 1" if sql.startswith("SYSTEM SYNC REPLICA") else sql, **how)

    monkeypatch.setattr(driver.writer._client._driver, "raw_query", locally)
    driver.create(PLAIN, [(1, "a", 1)], order_by=["v"])
    assert driver.alter(table_of({"id": INT, "v": VARCHAR}))
    driver.writer.truncate(driver.name)
    driver.recopy([(2, "b")])
    driver.writer.rename(driver.name, other := TableName(driver.name.schema, "other"))
    assert driver.writer.read(other, driver.table, [(2,)]) == [(2, "b")]
    verbs = {sql.split()[0] for sql in sent if " ON CLUSTER one" in sql}
    assert verbs == {"CREATE", "ALTER", "KILL", "TRUNCATE", "EXCHANGE", "DROP", "RENAME"}
    assert {sql.split()[0] for sql in sent if " ON CLUSTER one" not in sql} == {"SELECT", "SYSTEM"}
    assert [one.split()[0] for one, following in pairwise(sent) if "IN (_tailrace_keys)" in following] == ["SYSTEM"] * 2

    def elsewhere(sql, **how):
        return b"" if sql.startswith("SYSTEM SYNC REPLICA") else query(sql, **how)

    monkeypatch.setattr(driver.writer._client._driver, "raw_query", elsewhere)
    with pytest.raises(Unavailable, match="different replicas"):
        driver.writer.read(other, driver.table, [(2,)])
