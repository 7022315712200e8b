"""Writes the small batches of many tables in one round trip, since all live tables share a connection."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from tailrace.errors import Blocked, Corrupt, Missing, Refused
from tailrace_writers.api.abilities import BatchFailed
from tailrace_writers.api.changes import Changes, Drift
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.rows import RowWriter, missing_rows

PACKET_BYTES = 256 << 10  # the server copies the rest of a packet for each statement in it

Statements = tuple[list[bytes], list[bytes], list[bytes]]


def write_together(connection: Connection, changes: Sequence[Changes]) -> dict[int, Drift]:
    """Return the drift of the batches that were written. An error undoes its whole packet, and ends the attempt."""
    written: dict[int, Drift] = {}
    for packet in _packets(connection, changes):
        statements = [(index, sql) for index, parts in packet.items() for kind in parts for sql in kind]
        done: list[int] = []
        connection.run("SAVEPOINT together")
        try:
            connection.run_all([sql for _, sql in statements], done)
        except (Blocked, Missing, Refused) as error:
            if isinstance(error, Blocked) or not _undo(connection):
                raise BatchFailed(statements[len(done)][0], error) from None
            break
        counts = iter(done)
        for index, parts in packet.items():
            deleted, affected, _ = (sum(islice(counts, len(kind))) for kind in parts)
            batch = changes[index].batch
            removed, unchanged = batch.expected()
            missing = missing_rows(len(batch.existing()), unchanged, affected)
            written[index] = Drift.between(removed, deleted).plus(Drift(missing))
    return written


def _undo(connection: Connection) -> bool:
    """Undo the packet, or return False if the server has undone the whole transaction, and the savepoint with it."""
    try:
        connection.run("ROLLBACK TO together")
    except Refused:
        return False
    return True


def _packets(connection: Connection, changes: Sequence[Changes]) -> Iterator[dict[int, Statements]]:
    most, size = min(PACKET_BYTES, connection.max_packet // 4), 0
    packet: dict[int, Statements] = {}
    for index, each in enumerate(changes):
        with suppress(Blocked, Corrupt, Missing, Refused):
            if parts := RowWriter(connection, each.name, each.batch.layout).plain_statements(each.batch, most):
                packet[index] = parts
                size += sum(len(sql) for kind in parts for sql in kind)
        if size > most:
            yield packet
            packet, size = {}, 0
    if packet:
        yield packet
