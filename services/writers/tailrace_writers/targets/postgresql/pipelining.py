"""Writes the small batches of many tables without a round trip for each, since all live tables share a connection."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import islice

from tailrace.errors import Blocked, Corrupt, Missing, Refused
from tailrace_writers.api.abilities import BatchFailed
from tailrace_writers.api.changes import Changes, Drift
from tailrace_writers.targets.postgresql.connection import Connection
from tailrace_writers.targets.postgresql.options import Options
from tailrace_writers.targets.postgresql.rows import RowWriter


def write_together(connection: Connection, changes: Mapping[int, Changes], options: Options) -> dict[int, Drift]:
    """Return the drift of the batches that were written. An error, or a row that is not as expected, undoes all."""
    plain, written = {}, {}
    with suppress(Blocked, Missing, Refused), connection.transaction():
        for index, each in changes.items():
            writer = RowWriter(connection, each.name, each.batch.layout, options)
            with suppress(Corrupt, Refused):
                if parts := writer.plain_statements(each.batch):
                    plain[index] = parts
        statements = [(index, each) for index, parts in plain.items() for kind in parts for each in kind]
        done: list[int] = []
        try:
            connection.run_all([each for _, each in statements], done)
        except Blocked as error:
            raise BatchFailed(statements[len(done)][0], error) from None
        counts = iter(done)
        for index, parts in plain.items():
            deleted, updated, inserted = (sum(islice(counts, len(kind))) for kind in parts)
            batch = changes[index].batch
            if (updated, inserted) != (len(batch.existing()), len(batch.new())):
                raise Refused("target", "some rows need an upsert")
            written[index] = Drift.between(batch.expected()[0], deleted)
        return written
    return {}
