"""Table definitions: reading one from the catalog, and writing the schema history."""

import json
from hashlib import sha256

from tailrace import stored
from tailrace.avro import Schema, load_schema
from tailrace.errors import Missing, Refused
from tailrace.events import key_schema, value_schema
from tailrace.history import AvroSchema, definition_key, schema_key
from tailrace.state import Part
from tailrace.table import Definition, Table, TableName
from tailrace_capture import catalog
from tailrace_capture.connection import Connection
from tailrace_capture.ddl.statements import NotUnderstood
from tailrace_capture.publisher import Publisher
from tailrace_capture.state import Tracked


def read_table(connection: Connection, name: TableName) -> Table | None:
    """As it is now. Raises Refused for one that cannot be carried."""
    try:
        with connection.faults():
            return catalog.read_table(connection.link, name)
    except NotUnderstood as cause:
        raise Refused("source", str(cause), f'leave it out with "!{name}" in source.tables') from None
    except Missing:
        return None


class Definitions:
    def __init__(self, publisher: Publisher, history: dict[str, bytes], tables: list[Tracked]) -> None:
        self._publisher = publisher
        schemas = (stored.load(AvroSchema, text) for key, text in history.items() if key.startswith("schema/"))
        self._schema_ids = {sha256(schema.text.encode()).digest(): schema.id for schema in schemas}
        self.latest = {
            table.id: stored.load(Definition, history[definition_key(table.id, table.version)])
            for table in tables
            if table.version
        }
        publisher.fragment_schema_id = self._schema_id(load_schema("fragment"))

    def add(self, table_id: int, version: int, table: Table) -> None:
        ids = self._schema_id(key_schema(table)), self._schema_id(value_schema(table))
        self.latest[table_id] = Definition(table_id, version, table, *ids)
        self._publisher.store(Part.HISTORY, definition_key(table_id, version), self.latest[table_id])

    def _schema_id(self, schema: Schema) -> int:
        """By the whole text: Avro's own fingerprint leaves out scales and units."""
        text = json.dumps(schema, separators=(",", ":"))
        digest = sha256(text.encode()).digest()
        if digest not in self._schema_ids:
            schema_id = self._schema_ids[digest] = len(self._schema_ids) + 1
            self._publisher.store(Part.HISTORY, schema_key(schema_id), AvroSchema(schema_id, text))
        return self._schema_ids[digest]
