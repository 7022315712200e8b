"""The search writer against a real OpenSearch, and against a server that only says what it is told to."""

import json
import secrets
import ssl
import subprocess
import threading
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.search import searched
from support.tables import BIGINT, INT, VARCHAR, table_of
from support.writing import put, remove, write
from tailrace.errors import Blocked, Fenced, Missing, Refused, RefusedRow, TailraceError, Unavailable
from tailrace.model.table import Column, Kind, TableName, Type
from tailrace_control.local.server import HOST
from tailrace_writers.api import Handover
from tailrace_writers.connection.memory_store import MemoryStore
from tailrace_writers.connection.target import Target
from tailrace_writers.targets.http import Unauthorized
from tailrace_writers.targets.search import SearchWriter, client
from tailrace_writers.targets.search.documents import document_id
from tailrace_writers.targets.search.indexes import alias_of
from tailrace_writers.targets.search.options import IndexOptions, SearchOptions

TABLE = table_of({"id": INT, "v": VARCHAR})
NAME = TableName("shop", "t")


def test_aliases_are_legal_and_differ():
    tables = ["orders", "Orders", "a b", "a*b", "a.b", "é" * 200, "é" * 201, "_tailrace_shadow_1"]
    aliases = [alias_of(TableName(schema, table), "") for schema in ("shop", "_x", "..") for table in tables]
    assert len(set(aliases)) == len(aliases) and aliases[0] == "shop.orders" and not aliases[7].startswith("shop.")
    for alias in aliases:
        assert alias == alias.lower() and len(alias.encode()) <= 215 and alias[0] not in "_-+."
        assert not set(alias) & set('\\/*?"<>| ,#:')


def test_ids_are_short_and_differ():
    long = document_id(["é" * 300])
    ids = [*map(document_id, [[7], ["a,b", "c"], ["a", "b,c"], [""], ["é" * 301], [long]]), long]
    assert ids[:2] == ["7", '["a,b","c"]'] and len(set(ids)) == len(ids)
    assert all(0 < len(id.encode()) <= 512 for id in ids)


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.heard.append((self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))))
        status, answer = self.server.script.pop(0)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_PUT = do_POST

    def log_message(self, *arguments):
        pass


@pytest.fixture
def scripted(monkeypatch):
    monkeypatch.setattr(client, "_PAUSES", (0, 0, 0))
    with ThreadingHTTPServer((HOST, 0), Scripted) as server:
        server.script, server.heard = [], []

        def writer(context=None, **options):
            if context:
                server.socket = context.wrap_socket(server.socket, server_side=True)
            return SearchWriter(f"elasticsearch://{HOST}:{server.server_port}", SearchOptions(**options), "p/t")

        server.writer = writer
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def items(*statuses, type="rejected_execution_exception"):
    error = {"error": {"type": type, "reason": "secret"}}
    return 200, {"items": [{"index": {"status": status, **(error if status > 299 else {})}} for status in statuses]}


def write_two(writer):
    write(writer, NAME, TABLE, put(TABLE, 1, 1, "a"), put(TABLE, 2, 2, "b"))


def test_only_what_got_a_429_is_sent_again(scripted):
    scripted.script += [(429, {}), items(201, 429), items(201)]
    write_two(scripted.writer(api_key="a2V5"))
    assert [[id for id in (1, 2) if b'"_id":"%d"' % id in body] for _, body in scripted.heard] == [[1, 2], [1, 2], [2]]
    assert scripted.heard[0][0]["Authorization"] == "ApiKey a2V5"


_REFUSED = 400, {"error": {"type": "illegal_argument_exception", "reason": "no such setting here"}}


def test_a_serverless_cluster_gets_only_settings_that_it_has(scripted):
    scripted.script += [_REFUSED, (200, {"version": {"build_flavor": "serverless"}}), (200, {})]
    scripted.writer(settings={"refresh_interval": "5s"}).create(NAME, TABLE, IndexOptions())
    sent = json.loads(scripted.heard[-1][1])["settings"]
    assert sent == {"index.mapping.total_fields.limit": 10_000, "index.refresh_interval": "5s"}


@pytest.mark.parametrize("answer", [(200, {"version": {"build_flavor": "default"}}), (403, {})])
def test_any_other_cluster_keeps_the_settings_that_protect_its_rows(scripted, answer):
    scripted.script += [_REFUSED, answer]
    with pytest.raises(Refused, match="no such setting here"):
        scripted.writer().create(NAME, TABLE, IndexOptions())
    assert len(scripted.heard) == 2


def test_a_null_setting_is_not_sent(scripted):
    scripted.script += [(200, {})]
    scripted.writer(settings={"gc_deletes": None}).create(NAME, TABLE, IndexOptions())
    sent = json.loads(scripted.heard[0][1])["settings"]
    assert sent.keys() == {"index.translog.durability", "index.mapping.total_fields.limit"}


def test_a_request_that_is_too_large_is_halved(scripted):
    scripted.script += [(413, None), items(201), (413, None)]
    with pytest.raises(RefusedRow, match="max_content_length"):
        write_two(scripted.writer())


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ([(429, {})] * 3, Unavailable),
        ([items(429, 503)] * 3, Unavailable),
        ([items(201)], Unavailable),
        ([(200, "a portal")], Unavailable),
        ([items(201, 400, type="mapper_parsing_exception")], RefusedRow),
        ([items(201, 429, type="cluster_block_exception")], Blocked),
        ([items(403, 403, type="security_exception")], Refused),
        ([items(201, 409, type="version_conflict_engine_exception")], Missing),
        ([(401, {})], Unauthorized),
    ],
)
def test_every_item_is_checked(scripted, script, error):
    scripted.script += script
    with pytest.raises(TailraceError) as raised:
        write_two(scripted.writer(user="u", password="secret"))
    assert raised.type is error and "secret" not in str(raised.value) and not scripted.script


def test_a_certificate_is_verified(scripted, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    made = (
        f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:{HOST}"
    )
    subprocess.run(["openssl", *made.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    with pytest.raises(TailraceError, match="not trusted"):
        scripted.writer(context, tls=True, user="u", password="p").exists(NAME)
    assert not scripted.heard
    scripted.script.append((404, {}))
    assert not scripted.writer(ca_file=str(certificate), user="u", password="p").exists(NAME)
    assert scripted.heard[0][0]["Authorization"] == "Basic dTpw"


class Bench:
    def __init__(self, server):
        self.server, self.name = server, TableName(f"s{secrets.token_hex(4)}", "t")
        self.writer = SearchWriter(server.url, SearchOptions(settings={"number_of_replicas": 0}), "p/t")
        self.writer.create(self.name, TABLE, IndexOptions(settings={"index": {"refresh_interval": -1}}))

    def write(self, *events, table=TABLE):
        write(self.writer, self.name, table, *events)

    def documents(self, name=None):
        self.writer.reveal()
        return searched(self.server, name or self.name)


@pytest.fixture
def index(opensearch_server):
    with closing((bench := Bench(opensearch_server)).writer):
        yield bench


@pytest.mark.slow
class TestOpenSearch:
    def test_a_replay_revives_nothing(self, index):
        history = (
            [put(TABLE, 1, 1, "old"), put(TABLE, 2, 2, "doomed")],
            [put(TABLE, 3, 1, "new"), remove(TABLE, 4, 2, "")],
        )
        for events in (*history, history[0]):
            index.write(*events)
        assert index.documents() == {"1": {"id": 1, "v": "new"}} and index.writer.ahead == 4
        index.write(*history[1])
        index.writer.flush()
        assert index.documents() == {"1": {"id": 1, "v": "new"}} and not index.writer.ahead

    def test_seqs_that_go_back_lose_nothing(self, index):
        index.write(put(TABLE, 91, 1, "lost"), put(TABLE, 92, 2, "lost"), remove(TABLE, 93, 3, ""))
        index.write(put(TABLE, 1, 1, "newer"), remove(TABLE, 2, 2, ""), put(TABLE, 3, 3, "back"))
        assert sorted(index.writer.read(index.name, TABLE, [(1,), (2,), (3,)])) == [(1, "newer"), (3, "back")]
        index.writer.flush()
        assert index.documents() == {"1": {"id": 1, "v": "newer"}, "3": {"id": 3, "v": "back"}}

    def test_a_zombie_is_fenced_before_it_overwrites(self, index):
        class Lost(MemoryStore):
            def commit(self, entries):
                raise Fenced("kafka", "another writer has taken over")

        index.write(put(TABLE, 9, 1, "the successor's"))
        index.write(put(TABLE, 1, 1, "the zombie's"))
        with pytest.raises(Fenced):
            Target(index.writer, Lost(), lambda _: IndexOptions()).commit()
        assert index.documents()["1"]["v"] == "the successor's"

    def test_no_write_makes_a_missing_index(self, index):
        index.writer.drop(index.name)
        for events in (
            [put(TABLE, 1, 1, "")],
            [remove(TABLE, 1, 1, "")],
            [remove(TABLE, 1, 1, ""), put(TABLE, 2, 2, "")],
        ):
            with pytest.raises(Missing):
                index.write(*events)
            assert index.documents() is None

    def test_columns_change_in_place_and_read_back(self, index):
        index.write(put(TABLE, 1, 1, "one"))
        added = {"_p.q": Column(3, "", Type(Kind.DECIMAL, 30, 2), fill="1.50"), "at": Type(Kind.TIMESTAMP, scale=6)}
        new = table_of({"id": BIGINT, "w": VARCHAR, **added})
        assert index.writer.alter(index.name, TABLE, new, IndexOptions())
        assert index.documents() == {"1": {"id": 1, "w": "one", "x_p_q": "1.50"}}
        row = 1, "two", Decimal("1234567890123456789012345.67"), datetime(2020, 1, 1, microsecond=1, tzinfo=UTC)
        index.write(put(new, 3, *row), table=new)
        assert index.writer.read(index.name, new, [(1,), (2,)]) == [row]
        with pytest.raises(RefusedRow, match="strict"):
            index.write(put(other := table_of({"id": INT, "unknown": INT}), 4, 1, 1), table=other)
        again = table_of({"id": BIGINT, "v": Column(5, "", INT)})
        assert not index.writer.alter(index.name, new, again, IndexOptions())

    def test_a_truncate_swaps_and_keeps_settings_and_users_aliases(self, index):
        theirs, request = TableName(index.name.schema, "theirs"), index.server.request
        index.write(put(TABLE, 1, 1, "one"))
        (old,) = request("GET", f"/{index.name}")
        assert request("PUT", f"/{old}/_alias/{theirs}")["acknowledged"]
        index.writer.truncate(index.name)
        index.write(put(TABLE, 3, 2, "two"))
        assert list(index.documents(theirs)) == ["2"] and request("GET", f"/{old}")["status"] == 404
        (new,) = request("GET", f"/{index.name}").values()
        assert new["settings"]["index"]["refresh_interval"] == "-1" and len(new["aliases"]) == 2

    def test_an_heir_gets_the_aliases_fields_and_settings_that_users_added(self, index):
        theirs, heir = (TableName(index.name.schema, table) for table in ("theirs", "heir"))
        request, target = index.server.request, Target(index.writer, MemoryStore(), lambda _: IndexOptions())
        assert target.tables.additions(index.name, TABLE) == []
        fields = {"v": {"type": "text", "fields": {"stems": {"type": "text", "analyzer": "english"}}}}
        request("PUT", f"/{index.name}/_mapping", {"properties": fields | {"key": {"type": "alias", "path": "id"}}})
        request("PUT", f"/{index.name}/_settings", {"index.max_result_window": 20_000})
        (old,) = request("GET", f"/{index.name}")
        request("PUT", f"/{old}/_alias/{theirs}")
        target.tables.create(heir, TABLE, "stamp")
        write(index.writer, heir, TABLE, put(TABLE, 1, 7, "running"))
        additions = target.tables.additions(index.name, TABLE)
        moves = [(index.name, TableName(heir.schema, "old")), (heir, index.name)]
        target.tables.hand_over([Handover(index.name, heir, TABLE, TABLE, additions)], moves)
        assert len(additions) == 4 and set(target.tables.additions(index.name, TABLE)) == set(additions)
        assert request("GET", f"/{theirs}/_count?q=v.stems:runs%20AND%20key:7")["count"] == 1
        target.tables.truncate(index.name)
        assert set(target.tables.additions(index.name, TABLE)) == set(additions)

    def test_a_strangers_index_goes_to_the_trash_whole(self, index):
        name, trash = (TableName(index.name.schema, table) for table in ("theirs", "_tailrace_trash"))
        index.server.request("PUT", f"/{name}/_doc/1", {"a": 1})
        assert index.writer.exists(name)
        index.writer.rename(name, trash)
        assert not index.writer.exists(name) and index.documents(trash) == {"1": {"a": 1}}

    def test_a_blocked_or_closed_index_steps_aside(self, index):
        for method, path in (("PUT", "_block/write"), ("POST", "_close")):
            index.server.request(method, f"/{index.name}/{path}")
            with pytest.raises(Blocked):
                index.write(put(TABLE, 1, 1, "one"))
            assert index.writer.exists(index.name)
