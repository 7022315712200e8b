"""Lets verify read the target of a writer that has `Writer.read_back`."""

from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing
from functools import cached_property
from typing import Any

from tailrace.compare.readers import WHOLE, Expected, Key, Row, Span
from tailrace.errors import TailraceError
from tailrace.model.table import TableName
from tailrace_writers.api.column_case import as_stored
from tailrace_writers.api.row_forms import RowForms
from tailrace_writers.api.writer import Writer


def reads_back(writer: type[Writer]) -> bool:
    return writer.read_back is not Writer.read_back


class ReadBack:
    """A `TargetReader`. Its writer is never started, and is only asked to read."""

    def __init__(self, connect: Callable[[], Writer], table_options: Callable[[TableName], Any]) -> None:
        self._connect = connect
        self.table_options = table_options

    @cached_property
    def writer(self) -> Writer:
        return self._connect()

    def open(self, expected: Expected) -> "ReadBackRows":
        table = ReadBackRows(self, as_stored(expected) if self.writer.ignores_column_case else expected)
        with closing(table.read()) as rows:
            next(rows, None)  # an unfit definition shows before the first row
        return table

    def close(self) -> None:
        if writer := self.__dict__.pop("writer", None):
            writer.close()


class ReadBackRows:
    def __init__(self, reader: ReadBack, expected: Expected) -> None:
        self._reader, self._expected = reader, expected
        self._forms = RowForms(expected.table, getattr(reader.writer.options, "zero_dates", "hold"))

    def held_as(self, row: Row) -> Row:
        return self._forms.held_as(row)

    def rows(self, span: Span = WHOLE) -> Iterator[Row]:
        return self.read()

    def find(self, keys: Collection[Key]) -> Iterator[Row]:
        wanted = set(keys)
        return (row for row in self.read() if self._forms.key_of(row) in wanted)

    def read(self) -> Generator[Row, None, None]:
        """Yield the rows. A fault of the writer's own must neither end the scrub nor have its text shown."""
        name, table = self._expected.name, self._expected.table
        try:
            for row in self._reader.writer.read_back(name, table, self._reader.table_options(table.name)):
                yield self._forms.read_as(row)
        except TailraceError:
            raise
        except Exception as error:
            cause = f"the writer's read_back has failed on {name} ({type(error).__name__})"
            raise TailraceError("target", cause, "report it to the writer's author") from None
