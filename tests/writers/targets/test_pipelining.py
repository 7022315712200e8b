"""The small batches of several tables, written together."""

import socket
from contextlib import closing

import pytest

from support.benches import MySQLBench
from support.encoding import batch_of, delete, insert, update
from support.tables import INT, VARCHAR, index, table_of
from tailrace.errors import Blocked
from tailrace_control.local.mysql import MySQLServer
from tailrace_writers.api import BatchFailed, Drift

TABLE = table_of({"id": INT, "v": VARCHAR}, (1,), index("u", 2, kind="unique"))
ROWS = [(1, "a"), (2, "b"), (3, "c")]
PLAIN = [delete(TABLE, (1, "a")), update(TABLE, (2, "b"), (2, "x'; --")), insert(TABLE, (4, "d"))]
AFTER = [(2, "x'; --"), (3, "c"), (4, "d")]


def together(bench, *events):
    """Create a table for each list of events. Return their names, and the function that writes the events."""
    names = [bench.named(f"t{number}") for number in range(len(events))]
    for name in names:
        bench.create(TABLE, ROWS, name)
    return names, lambda: write(bench, names, events)


def write(bench, names, events):
    bench.target.begin()
    written = bench.target.write_together([(n, batch_of(TABLE, each)) for n, each in zip(names, events, strict=True)])
    bench.target.commit()
    return written


def test_plain_batches_go_in_with_their_drift(bench):
    names, run = together(bench, PLAIN, [delete(TABLE, (9, "z"))], PLAIN)
    assert run() == {0: Drift(), 1: Drift(missing=1), 2: Drift()}
    for name, rows in zip(names, (AFTER, ROWS, AFTER), strict=True):
        bench.holds(TABLE, rows, name)


@pytest.mark.parametrize(
    "odd",
    [
        [update(TABLE, (1, "a"), (1, "b")), update(TABLE, (2, "b"), (2, "a"))],
        [insert(TABLE, (3, "again"))],
        [insert(TABLE, (5, "v" * 5000))],
    ],
    ids=["unique values trade places", "a new key is there already", "a value is too long"],
)
def test_a_batch_that_needs_care_leaves_no_trace_of_the_attempt(bench, odd):
    names, run = together(bench, PLAIN, odd, PLAIN)
    assert run() == {}
    for name in names:
        bench.holds(TABLE, ROWS, name)


def test_a_table_that_is_gone_is_left_to_be_blamed_alone(bench):
    names, run = together(bench, PLAIN, PLAIN, PLAIN)
    bench.sql("DROP TABLE {s}.t1")
    assert run() == {}
    bench.holds(TABLE, ROWS, names[0])


def blames_the_locked_table(bench):
    names, run = together(bench, PLAIN, PLAIN, PLAIN)
    other = bench.session()
    for locked, row in ((0, 1), (1, 2), (2, 1)):
        bench.sql("BEGIN", other)
        bench.sql(f"SELECT * FROM {{s}}.t{locked} WHERE id = {row} FOR UPDATE", other)
        bench.target.begin()
        with pytest.raises(BatchFailed) as raised:
            bench.target.write_together([(name, batch_of(TABLE, PLAIN)) for name in names])
        assert (raised.value.index, type(raised.value.error)) == (locked, Blocked)
        bench.target.rollback()
        bench.sql("ROLLBACK", other)
    assert run() == dict.fromkeys(range(3), Drift())


@pytest.mark.slow
def test_a_lock_is_waited_for_once_and_blamed_on_its_table(bench):
    blames_the_locked_table(bench)


@pytest.mark.slow
def test_a_lock_is_blamed_on_its_table_where_a_timeout_undoes_the_transaction(tmp_path):
    settings = {"innodb_rollback_on_timeout": "ON"}
    with MySQLServer(tmp_path, settings=settings) as server, closing(MySQLBench(server)) as bench:
        blames_the_locked_table(bench)


def test_an_early_error_among_many_statements_logs_no_warning(bench, caplog):
    _, run = together(bench, [insert(TABLE, (9, "c"))], *[PLAIN] * 30)
    assert [run() for _ in range(10)] == [{}] * 10
    assert not caplog.records


def test_batches_that_cancel_out_send_nothing(bench):
    _, run = together(bench, *[[insert(TABLE, (7, "q")), delete(TABLE, (7, "q"))]] * 3)
    assert run() == dict.fromkeys(range(3), Drift())


def test_mysqls_python_protocol_takes_them_too_and_does_not_delay_its_packets(mysql):
    mysql.target = mysql.open(f"{mysql.server.url}?ssl-mode=REQUIRED")
    names, run = together(mysql, PLAIN, PLAIN, PLAIN)
    assert run() == dict.fromkeys(range(3), Drift())
    assert run() == {}
    mysql.holds(TABLE, AFTER, names[2])
    assert mysql.target.writer._connection._link._socket.sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
