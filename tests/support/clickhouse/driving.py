"""Drives a ClickHouse writer as the runtime would, and reads its table as a user would."""

import secrets
from contextlib import contextmanager
from unittest.mock import patch

from support.clickhouse import Reader
from support.encoding import batch_of
from support.writing import put, remove
from tailrace_writers.api import Changes, Fenced, Rows, TableName
from tailrace_writers.targets.clickhouse import ClickHouseWriter
from tailrace_writers.targets.clickhouse.names import qualified


class Intents:
    """Those of one process, which is fenced once another has taken over."""

    def __init__(self, stored):
        self.stored, self.fenced = stored, False

    def all(self):
        return dict(self.stored)

    def record(self, key, body):
        if self.fenced:
            raise Fenced("kafka", "another writer has taken over")
        self.stored.pop(key, None)
        if body is not None:
            self.stored[key] = body


class Driver:
    def __init__(self, target, intents=None, **options):
        self.target, self.reader, self._options = target, Reader(target), options
        checked = ClickHouseWriter.Options.model_validate(target.get("options", {}) | options)
        self.writer = ClickHouseWriter(target["url"], checked, "p/t")
        self.writer.intents = Intents({} if intents is None else intents)
        self.writer.start()

    def successor(self, target=None):
        """Take over, and leave this driver a zombie."""
        self.writer.intents.fenced = True
        heir = Driver(target or self.target, self.writer.intents.stored, **self._options)
        heir.name, heir.table, heir.layout = self.name, self.table, self.layout
        return heir

    def create(self, table, rows=(), name=None, **layout):
        self.name, self.table = name or TableName(f"s{secrets.token_hex(4)}", "t"), table
        self.layout = ClickHouseWriter.TableOptions.model_validate(layout)
        self.writer.create(self.name, table, self.layout)
        if rows:
            self.write(rows)
        return self

    def write(self, rows=(), deletes=(), seq=1):
        """A delete has only its key, which must be the first column."""
        nothing = [None] * (len(self.table.columns) - 1)
        events = [remove(self.table, seq, key, *nothing) for key in deletes]
        batch = batch_of(self.table, events + [put(self.table, seq, *row) for row in rows])
        gone, present = Rows(batch, removed=True, present=False), Rows(batch, removed=False, present=True)
        self.writer.write(Changes(self.name, self.table, self.layout, gone, present))

    def frozen_in(self, rows=(), deletes=()):
        """Run a write up to its insert, and return the function that sends that."""
        with patch.object(self.writer._client, "insert") as insert:
            self.write(rows, deletes)
        return lambda: self.writer._client.insert(*insert.call_args.args)

    def alter(self, table):
        if altered := self.writer.alter(self.name, self.table, table, self.layout):
            self.table = table
        return altered

    def recopy(self, rows, table=None, **layout):
        name = self.name
        self.create(table or self.table, rows, TableName(name.schema, "_tailrace_shadow"), **layout)
        self.writer.swap(self.name, name)
        self.name = name

    @contextmanager
    def after_each_statement(self, action):
        run = self.writer._client.run
        with patch.object(self.writer._client, "run", lambda *given: (run(*given), action())):
            yield

    def select(self, where="1", columns="*"):
        return sorted(self.reader.query(f"SELECT {columns} FROM {qualified(self.name)} WHERE {where}"), key=repr)

    @property
    def data(self):
        return self.reader.data_table(self.name)

    def tables(self):
        return [name for (name,) in self.reader.query(f"SHOW TABLES FROM {self.name.schema}")]
