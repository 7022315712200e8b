"""Transactions as a real server frames them."""

import struct
import time
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from pymysql.constants import COMMAND

from capture.mysql.kernel.decoding import records_of, rows_of, signals_of
from capture.mysql.kernel.source import SCHEMA, Source
from tailrace.model.table import Definition, TableName
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.sources.mysql.binlog_events import (
    Commit,
    Mismatch,
    Prepare,
    Reached,
    ServerError,
    Spill,
    Statement,
)

PLAIN = "(id INT PRIMARY KEY, v VARCHAR(20))"


def only(source: Source, *versions: str) -> None:
    if source.server.version not in versions:
        pytest.skip(f"only for {', '.join(versions)}")


def streamed(source: Source, codec: TableCodec) -> list[tuple[Any, ...]]:
    decoder = source.decoder()
    assert list(signals_of(decoder, source.dump())) == []
    assert (decoder.position, decoder.in_transaction) == (source.position(), False)
    return rows_of(decoder.take_committed(), codec)


@pytest.mark.parametrize("engine", ["InnoDB", "MyISAM"])
def test_plain_changes_need_no_signal(source: Source, engine: str) -> None:
    source.create("unwanted", PLAIN)
    codec = source.create("t", f"{PLAIN} ENGINE={engine}")
    del source.codecs["unwanted"]
    source.run(
        "SET binlog_annotate_row_events = ON" if source.mariadb else "SET binlog_rows_query_log_events = ON",
        "INSERT INTO t VALUES (1, 'a'), (2, 'b')",
        "INSERT INTO unwanted VALUES (1, 'x')",
        "FLUSH BINARY LOGS",
        "UPDATE t SET v = 'c' WHERE id = 1",
        "UPDATE t SET id = 3 WHERE id = 2",
        "DELETE FROM t WHERE id = 1",
    )
    assert streamed(source, codec) == [
        ("insert", None, (1, "a")),
        ("insert", None, (2, "b")),
        ("update", (1, "a"), (1, "c")),
        ("delete", (2, "b"), None),
        ("insert", (2, "b"), (3, "b")),
        ("delete", (1, "c"), None),
    ]


def test_one_statement_can_change_several_tables(source: Source) -> None:
    codecs = [source.create(name, PLAIN) for name in ("t", "u", "unwanted")]
    del source.codecs["unwanted"]
    source.run(*(f"INSERT INTO {name} VALUES (1, 'a')" for name in ("t", "u", "unwanted")))
    source.start = source.position()
    source.run("UPDATE t, u, unwanted SET t.v = 't', u.v = 'u', unwanted.v = ''")
    decoder = source.decoder()
    assert list(signals_of(decoder, source.dump())) == []
    events = decoder.take_committed()
    assert rows_of(events.remove({1}), codecs[0]) == [("update", (1, "a"), (1, "t"))]
    assert rows_of(events, codecs[1]) == [("update", (1, "a"), (1, "u"))]


def test_the_envelope_names_the_transaction(source: Source) -> None:
    codec = source.create("t", PLAIN)
    source.run("SET foreign_key_checks = 0", "INSERT INTO t VALUES (1, 'a')", "SET foreign_key_checks = 1")
    second = source.position()
    source.run("UPDATE t SET id = 2")
    decoder = source.decoder()
    decoder.stop_at(*second)
    assert [(s, decoder.position) for s in signals_of(decoder, source.dump(), step=1)] == [(Reached(), second)]
    records = records_of(decoder.take_committed(), codec)
    assert [(r["link"], r["foreign_key_checks"], r["table"]) for r in records] == [
        (0, False, "kernel.t"),
        (1, True, "kernel.t"),
        (-1, True, "kernel.t"),
    ]
    assert [(r["source"]["log"], r["source"]["offset"]) for r in records] == [source.start, second, second]
    assert records[-1]["source"]["commit_time"].timestamp() == pytest.approx(time.time(), abs=60)
    assert decoder.commit_time == pytest.approx(time.time() * 1e6, abs=60e6)
    assert decoder.transactions == 2
    gtid, runs = records[-1]["source"]["transaction"], decoder.take_gtids()
    if source.mariadb or source.server.gtid:
        [(origin, first, last)] = runs
        assert (gtid, first) == (f"{origin}{'-' if source.mariadb else ':'}{last}", last - 1)
        done = "@@gtid_binlog_pos = '{}'" if source.mariadb else "GTID_SUBSET('{}', @@global.gtid_executed)"
        assert source.run("SELECT " + done.format(gtid)) == [(1,)]
    else:
        assert (gtid, runs) == ("", [])


@pytest.mark.parametrize("flags", [5, 7], ids=["heartbeat v1", "heartbeat v2"])
def test_a_dump_by_gtid_skips_ahead(source: Source, flags: int) -> None:
    if not (source.mariadb or source.server.gtid):
        pytest.skip("GTIDs are off")
    source.run("FLUSH BINARY LOGS")
    codec = source.create("t", PLAIN)
    [(done,)] = source.run("SELECT @@gtid_binlog_pos" if source.mariadb else "SELECT @@global.gtid_executed")
    source.run("INSERT INTO t VALUES (1, 'a')")
    if source.mariadb:
        data = source.dump(request=struct.pack("<IHI", 4, 1, 7), session=f", @slave_connect_state = '{done}'")
    elif done.count(":") > 1:
        pytest.skip("the server has GTIDs of several origins")
    else:
        origin, last = done.split(":")[0], int(done.rpartition("-")[2])
        gtids = struct.pack("<Q16sQQQ", 1, uuid.UUID(origin).bytes, 1, 1, last + 1)
        data = source.dump(COMMAND.COM_BINLOG_DUMP_GTID, struct.pack("<HIIQI", flags, 7, 0, 4, len(gtids)) + gtids)
    decoder = source.decoder()
    for at in range(len(data)):
        assert list(signals_of(decoder, data[at : at + 1])) == []
        assert decoder.position >= source.start
    [record] = records_of(decoder.take_committed(), codec)
    assert (record["source"]["offset"], decoder.position) == (source.start[1], source.position())


def test_tagged_gtids(source: Source) -> None:
    only(source, "8.4", "9")
    if not source.server.gtid:
        pytest.skip("GTIDs are off")
    codec = source.create("t", PLAIN)
    origin = f"{uuid.UUID(int=2**128 - 12345)}:{'t' * 32}"
    source.run(f"SET gtid_next = '{origin}:{2**62}'", "INSERT INTO t VALUES (1, 'a')", "SET gtid_next = AUTOMATIC")
    decoder = source.decoder()
    assert list(signals_of(decoder, source.dump())) == []
    assert records_of(decoder.take_committed(), codec)[0]["source"]["transaction"] == f"{origin}:{2**62}"
    assert decoder.take_gtids() == [(origin, 2**62, 2**62)]
    assert decoder.commit_time == pytest.approx(time.time() * 1e6, abs=60e6)


def test_ddl_carries_its_session(source: Source) -> None:
    source.create("t", PLAIN)
    text = (
        "ALTER TABLE t ADD seen TIMESTAMP(6) NOT NULL DEFAULT '2020-01-01 00:00:00', ADD now DATETIME(6) DEFAULT NOW(6)"
    )
    source.run(
        "SET sql_mode = 'ANSI_QUOTES', time_zone = '+05:45', timestamp = 1700000000.25, foreign_key_checks = 0",
        "SET NAMES latin1, collation_server = utf8mb4_bin, explicit_defaults_for_timestamp = ON",
        text,
    )
    decoder = source.decoder()
    [(statement, position)] = [(signal, decoder.position) for signal in signals_of(decoder, source.dump())]
    assert position == source.position()
    assert statement == Statement(
        text.encode(),
        SCHEMA,
        ends_transaction=True,
        time=1700000000_250000,
        sql_mode=4,
        client_collation=8,
        connection_collation=8,
        server_collation=46,
        utf8mb4_collation=0 if source.server.version in ("5.7", "mariadb") else 255,
        time_zone="+05:45",
        explicit_defaults_for_timestamp=True,
        foreign_key_checks=False,
        used_schemas=None if source.server.version == "mariadb" else frozenset({SCHEMA}),
    )


def test_create_as_select_looks_its_table_up_again(source: Source) -> None:
    if source.server.gtid and source.server.version == "5.7":
        pytest.skip("5.7 refuses it with GTIDs on")
    source.create("t", PLAIN)
    source.run("CREATE TABLE u LIKE t", "INSERT INTO u VALUES (0, '')", "DROP TABLE u", "INSERT INTO t VALUES (1, 'a')")
    source.run("CREATE TABLE u (PRIMARY KEY (id)) AS SELECT * FROM t")
    del source.codecs["t"]
    decoder, statements = source.decoder(), []
    for signal in signals_of(decoder, source.dump()):
        assert isinstance(signal, Statement)
        statements.append((signal.text.split()[0], signal.ends_transaction))
        if len(statements) == 3:
            source.describe("u")
        decoder.forget()
    apart = source.server.version == "5.7"  # which logs the rows as a transaction of their own
    assert statements == [(b"CREATE", True), (b"DROP", True), (b"CREATE", apart)]
    assert rows_of(decoder.take_committed(), source.codecs["u"]) == [("insert", None, (1, "a"))]
    assert (decoder.transactions, decoder.position) == (5 + apart, source.position())


def test_a_two_phase_alter_counts_once(source: Source) -> None:
    only(source, "mariadb")
    source.create("t", PLAIN)
    source.run("SET binlog_alter_two_phase = ON", "ALTER TABLE t ADD w INT")
    decoder = source.decoder()
    assert [type(signal) for signal in signals_of(decoder, source.dump())] == [Statement]
    assert (decoder.transactions, decoder.position) == (2, source.position())


def test_xa(source: Source) -> None:
    codec = source.create("t", PLAIN)
    for name, key, ending in [("'ab'", 1, "COMMIT {}"), ("'c','d',7", 2, "ROLLBACK {}")]:
        source.run(f"XA START {name}", f"INSERT INTO t VALUES ({key}, '')", f"XA END {name}", f"XA PREPARE {name}")
        source.run("XA " + ending.format(name))
    source.run("XA START 'e'", "INSERT INTO t VALUES (3, '')", "XA END 'e'", "XA COMMIT 'e' ONE PHASE")
    decoder = source.decoder()
    seen = [(signal, len(decoder.take_open())) for signal in signals_of(decoder, source.dump())]
    assert seen[0] == (Prepare("X'6162',X'',1", *source.start), 1)
    assert [(s.xid, rows) for s, rows in seen if isinstance(s, Prepare)] == [("X'6162',X'',1", 1), ("X'63',X'64',7", 1)]
    assert [(s.text, s.ends_transaction) for s, _ in seen if isinstance(s, Statement)] == [
        (b"XA COMMIT X'6162',X'',1", True),
        (b"XA ROLLBACK X'63',X'64',7", True),
    ]
    assert rows_of(decoder.take_committed(), codec) == [("insert", None, (3, ""))]
    assert (decoder.transactions, decoder.position) == (5, source.position())


def test_statements_inside_a_transaction(source: Source, tmp_path: Path) -> None:
    if source.server.gtid and not source.mariadb:
        pytest.skip("GTIDs forbid mixing engines")
    source.create("plain", f"{PLAIN} ENGINE=MyISAM")
    source.create("t", "(id INT AUTO_INCREMENT PRIMARY KEY, v VARCHAR(40))")
    (tmp_path / "rows").write_text("9\tloaded\n")
    source.run("SET binlog_format = STATEMENT, @v = 'x'", "BEGIN", "INSERT INTO t (v) VALUES (CONCAT(@v, RAND()))")
    source.run("SAVEPOINT s", "INSERT INTO plain VALUES (1, '')", "ROLLBACK", "SET GLOBAL local_infile = ON")
    with source.server.connect(local_infile=True, database=SCHEMA) as link, link.cursor() as cursor:
        cursor.execute("SET binlog_format = STATEMENT")
        cursor.execute("LOAD DATA LOCAL INFILE %s INTO TABLE t", [str(tmp_path / "rows")])
    decoder = source.decoder()
    seen = list(signals_of(decoder, source.dump()))
    assert [(s.text.split()[0], s.ends_transaction) for s in seen if isinstance(s, Statement)] == [
        (b"INSERT", False),
        (b"SAVEPOINT", False),
        (b"INSERT", False),
        (b"ROLLBACK", True),
        (b"LOAD", False),
    ]
    assert (len(seen), decoder.position) == (5, source.position())


def test_partial_images_are_filled_and_flagged(source: Source) -> None:
    codec = source.create("t", "(id INT PRIMARY KEY, v INT, body TEXT)")
    source.run("INSERT INTO t VALUES (1, 1, 'long')")
    source.start = source.position()
    source.run("SET binlog_row_image = MINIMAL", "UPDATE t SET v = 2", "UPDATE t SET id = 2")
    source.run("SET binlog_row_image = NOBLOB", "UPDATE t SET v = NULL")
    decoder = source.decoder()
    assert list(signals_of(decoder, source.dump())) == []
    events = decoder.take_committed()
    one, two, null = b"\2\2", b"\2\4", b"\0"
    assert [(change.before, change.after) for change in events.changes({1: codec})] == [
        ([one, None, None], [one, two, None]),
        ([one, None, None], None),
        ([one, None, None], [two, None, None]),
        ([two, two, None], [two, null, None]),
    ]
    assert (events.flagged, events.keys(1)) == (True, [one, one, two, two])
    assert records_of(events, codec)[0]["absent_before"] == b"\6"


@pytest.mark.parametrize("image", ["FULL", "MINIMAL"])
def test_partial_json(source: Source, image: str) -> None:
    only(source, "8.0", "8.4", "9")
    codec = source.create("t", "(id INT PRIMARY KEY, other JSON, j JSON, KEY ((CAST(j->'$.a' AS UNSIGNED ARRAY))))")
    document = "JSON_OBJECT('pad', REPEAT('p', 400), 'n', 1.50, 'a', JSON_ARRAY(1, 2, 3), 'odd \"é', 'abcdef', 'é', 1)"
    source.run(f"INSERT INTO t VALUES (1, '[]', {document})")
    source.run(f"SET binlog_row_value_options = PARTIAL_JSON, binlog_row_image = {image}")
    for change in [
        "JSON_SET(j, '$.a[last]', 9, '$.\"odd \\\\\"é\"', 'x, y')",
        "JSON_REMOVE(j, '$.a[0]', '$.é')",
        "JSON_SET(j, '$.aa', JSON_OBJECT('k', 2e0), '$.a[7]', 4)",
        "JSON_REPLACE(j, '$.a[last-1]', 7, '$.n[0]', true)",
    ]:
        source.start = source.position()
        source.run(f"UPDATE t SET j = {change}")
        [(_, _, after)] = streamed(source, codec)
        assert after[2] in ([source.run("SELECT j FROM t")[0][0]] + [None] * (image == "MINIMAL"))


def test_hidden_columns_are_skipped(source: Source) -> None:
    only(source, "8.0", "8.4", "9", "mariadb")
    keys = "UNIQUE (body)" if source.mariadb else "KEY ((LOWER(v))), KEY ((id + 1), (CAST(body->'$' AS CHAR(9) ARRAY)))"
    body = "TEXT" if source.mariadb else "JSON"
    codec = source.create("t", f"(id INT PRIMARY KEY, v CHAR(9), body {body}, twice INT AS (id * 2) VIRTUAL, {keys})")
    source.run("INSERT INTO t (id, v, body) VALUES (1, 'Ab', '[\"x\"]')", "UPDATE t SET v = 'c'")
    assert streamed(source, codec)[1] == ("update", (1, "Ab", '["x"]', 2), (1, "c", '["x"]', 2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("own", "more", "alibaba", "fits"),
    [
        ("v INT", "BIGINT", True, True),
        ("v INT", "BIGINT", False, False),
        ("v INT", "INT", True, False),
        ("v INT PRIMARY KEY", "BIGINT", True, False),
    ],
)
def test_alibabas_hidden_key_is_skipped(shared_source: Source, own: str, more: str, alibaba: bool, fits: bool) -> None:
    source = shared_source
    codec = source.create("t", f"({own})")
    source.create("t", f"({own}, row_id {more} NOT NULL AUTO_INCREMENT, KEY (row_id))")
    source.run("INSERT INTO t (v) VALUES (7)", "UPDATE t SET v = 8")
    source.codecs["t"] = codec
    decoder = source.decoder()
    if alibaba:
        decoder.expect_row_ids()
    assert [type(signal) for signal in signals_of(decoder, source.dump())] == ([] if fits else [Mismatch])
    rows = [("insert", None, (7,)), ("update", (7,), (8,))]
    assert rows_of(decoder.take_committed(), codec) == (rows if fits else [])


@pytest.mark.parametrize(
    ("believed", "actual"),
    [
        ("v INT", "v INT, w INT"),
        ("v INT, w INT", "v INT"),
        ("v INT", "v BIGINT"),
        ("v INT", "v INT UNSIGNED"),
        ("y YEAR, b BIT, v INT UNSIGNED", "y YEAR, b BIT, v INT, w DATE"),
        ("v VARCHAR(9)", "v VARCHAR(10)"),
        ("v CHAR(9)", "v CHAR(9) CHARSET latin1"),
        ("v TEXT", "v MEDIUMTEXT"),
        ("v DECIMAL(9,2)", "v DECIMAL(9,3)"),
        ("v TIME(1)", "v TIME(2)"),
        ("v BIT(3)", "v BIT(4)"),
        ("v ENUM('a')", "v ENUM('a', 'b')"),
        ("v SET('a')", "v SET('a', 'b')"),
    ],
)
def test_a_definition_that_does_not_fit(shared_source: Source, believed: str, actual: str) -> None:
    source = shared_source
    if actual == "v INT UNSIGNED":
        only(source, "8.0", "8.4", "9")  # the others log no signs
    wrong = source.create("t", f"({believed})")
    source.create("t", f"({actual})")
    source.run("INSERT INTO t (v) VALUES (2)", "INSERT INTO t (v) VALUES (1)")
    source.codecs["t"] = wrong
    decoder = source.decoder()
    [signal] = signals_of(decoder, source.dump())
    assert isinstance(signal, Mismatch)
    assert (signal.table, len(decoder.take_committed())) == (TableName(SCHEMA, "t"), 0)
    assert decoder.position == source.position()


@pytest.mark.parametrize("compressed", [False, True])
def test_a_big_transaction_spills(source: Source, compressed: bool) -> None:
    only(source, "8.0", "8.4", "9", "mariadb", *([] if compressed else ["5.7"]))
    codec = source.create("t", "(id INT PRIMARY KEY, v TEXT)")
    setting = "GLOBAL log_bin_compress" if source.mariadb else "binlog_transaction_compression"
    text = "x" * 20_000
    if compressed:
        source.run(f"SET {setting} = ON")
    source.run("BEGIN", *(f"INSERT INTO t VALUES ({n}, REPEAT('x', 20000))" for n in range(150)), "COMMIT")
    source.run("UPDATE t SET id = 200 WHERE id = 0", f"ALTER TABLE t COMMENT '{text[:500]}'")
    if compressed:
        source.run(f"SET {setting} = OFF")
    decoder, rows, kinds = source.decoder(spill_bytes=200_000), [], []
    for signal in signals_of(decoder, source.dump(), step=4099):
        kinds.append(type(signal))
        assert decoder.in_transaction == isinstance(signal, Spill)
        taken = decoder.take_open()
        assert taken.nbytes < 250_000
        rows += rows_of(taken, codec)
    assert kinds == [Spill] * 15 + [Commit, Statement]
    assert rows == [("insert", None, (n, text)) for n in range(150)]
    assert (len(decoder.take_committed()), decoder.position) == (2, source.position())


def test_rows_larger_than_a_packet(source: Source) -> None:
    [(limit,)] = source.run("SELECT @@global.max_allowed_packet")
    source.run(f"SET GLOBAL max_allowed_packet = {64 << 20}")
    roomy = Source(source.server)
    try:
        codec = roomy.create("t", "(v LONGBLOB, id INT PRIMARY KEY)")
        roomy.run("INSERT INTO t VALUES (REPEAT('abcdefg', 5000000), 1), ('', 2)")
        decoder = roomy.decoder()
        assert list(signals_of(decoder, roomy.dump())) == []
        rows = [change.after for change in decoder.take_committed().changes({1: codec})]
        assert rows == [change.after for change in roomy.select(codec, "ORDER BY id").changes({1: codec})]
        assert rows[0] is not None
        assert (rows[0][0] or b"")[5:] == b"abcdefg" * 5_000_000
    finally:
        roomy.close()
        source.run(f"SET GLOBAL max_allowed_packet = {limit}")


def test_checksums_can_change_between_files(source: Source) -> None:
    codec = source.create("t", PLAIN)
    source.run("SET GLOBAL binlog_checksum = NONE", "INSERT INTO t VALUES (1, 'a')")
    source.run("SET GLOBAL binlog_checksum = CRC32", "INSERT INTO t VALUES (2, 'b')")
    decoder = source.decoder()
    assert list(signals_of(decoder, source.dump())) == []
    assert [after for _, _, after in rows_of(decoder.take_committed(), codec)] == [(1, "a"), (2, "b")]
    assert decoder.position[0] == source.position()[0]


def test_error_packets(source: Source) -> None:
    codec = source.create("t", PLAIN)
    missing = replace(codec.definition.table, name=TableName(SCHEMA, "missing"))
    with pytest.raises(ServerError) as refusal:
        source.select(TableCodec(Definition(1, 1, missing), source.charsets), step=1)
    assert refusal.value.code == 1146
    source.start = ("binlog.999999", 4)
    with pytest.raises(ServerError) as refusal:
        list(signals_of(source.decoder(), source.dump()))
    assert refusal.value.code == 1236
