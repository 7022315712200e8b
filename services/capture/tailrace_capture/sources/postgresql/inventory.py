"""Takes the inventory of a PostgreSQL source: its sequences, and the objects that no target gets."""

import time

from tailrace.config.patterns import Patterns
from tailrace_capture.sources.postgresql.catalog.reading import list_tables
from tailrace_capture.sources.postgresql.client.connection import Connection, oid_array
from tailrace_capture.state.inventory import ACTIONS, COUNTER, Inventory, Item

_ACTION = "('{{NO ACTION,RESTRICT,CASCADE,SET NULL,SET DEFAULT}}'::text[])[strpos('arcnd', {}::text)]"
# Each column that draws from a sequence, as an identity or by its default.
_DRAWN = """(
    SELECT refobjid, refobjsubid, objid FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'i'
    UNION SELECT adrelid, adnum, refobjid FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass
        AND objid = d.oid AND refclassid = 'pg_class'::regclass) drawn (relation, number, sequence)
JOIN pg_sequence ON seqrelid = sequence JOIN pg_attribute ON (attrelid, attnum) = (relation, number)"""
_MAY_READ = "has_sequence_privilege(seqrelid, 'SELECT, USAGE')"
_CONSTRAINTS = "conrelid, conname, '' FROM pg_constraint WHERE "
_OF_TABLES = {  # each selects a table, a name and a value
    COUNTER: "relation, attname, coalesce(pg_sequence_last_value(seqrelid)::numeric + 1, seqstart)"
    f" FROM {_DRAWN} WHERE {_MAY_READ}",
    ACTIONS: f"conrelid, conname, {_ACTION.format('confdeltype')} || ',' || {_ACTION.format('confupdtype')}"
    " FROM pg_constraint WHERE contype = 'f'",
    "sequence step of": f"relation, attname, '' FROM {_DRAWN} WHERE seqincrement <> 1",
    "trigger": "tgrelid, tgname, '' FROM pg_trigger WHERE NOT tgisinternal",
    "check constraint": _CONSTRAINTS + "contype = 'c'",
    "exclusion constraint": _CONSTRAINTS + "contype = 'x'",
    "deferral of": _CONSTRAINTS + "condeferrable AND contype <> 't'",
    "uniqueness of": "indrelid, relname, '' FROM pg_index JOIN pg_class c ON c.oid = indexrelid"
    " WHERE indisunique AND NOT indisprimary AND NOT indisreplident",
    "index": "indrelid, relname, '' FROM pg_index JOIN pg_class c ON c.oid = indexrelid"
    " WHERE relam <> 403 OR indpred IS NOT NULL OR indexprs IS NOT NULL",
    "default expression": "attrelid, attname, '' FROM pg_attribute"
    " WHERE atthasdef AND attgenerated = '' AND NOT attisdropped",
    "policy": "polrelid, polname, '' FROM pg_policy",
    "partitioning of": "partrelid, '', '' FROM pg_partitioned_table",
}
_OF_SCHEMAS = {  # each selects a schema and a name
    "view": "relnamespace, relname FROM pg_class WHERE relkind IN ('v', 'm')",
    "sequence": "relnamespace, relname FROM pg_class WHERE relkind = 'S'"
    f" AND oid NOT IN (SELECT sequence FROM {_DRAWN})",
    "routine": "DISTINCT pronamespace, proname FROM pg_proc p"
    " WHERE NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_proc'::regclass, p.oid, 'e'))",
    "type": "typnamespace, typname FROM pg_type t"
    " WHERE typtype IN ('d', 'e', 'r') OR typrelid IN (SELECT oid FROM pg_class WHERE relkind = 'c')",
    "extension": "extnamespace, extname FROM pg_extension",
}


def take_inventory(connection: Connection, tables: list[str]) -> Inventory:
    began, patterns = time.time_ns() // 1000, Patterns(tables)
    selected = {oid: name for oid, name in list_tables(connection).items() if name in patterns}
    schemas, items = {name.schema for name in selected.values()}, []
    for kind, query in _OF_TABLES.items():
        rows = connection.query(f"SELECT * FROM (SELECT {query}) found (oid) WHERE oid = ANY ({oid_array(selected)})")
        items += [Item(kind, *selected[int(oid)], name, value) for oid, name, value in rows]
    for kind, query in _OF_SCHEMAS.items():
        rows = connection.query(
            f"SELECT nspname, name FROM (SELECT {query}) found (oid, name) JOIN pg_namespace USING (oid)"
        )
        items += [Item(kind, schema, "", name) for schema, name in rows if schema in schemas]
    users = connection.query("SELECT rolname FROM pg_roles WHERE rolcanlogin")
    hidden = connection.query(
        f"SELECT 1 FROM {_DRAWN} WHERE relation = ANY ({oid_array(selected)}) AND NOT {_MAY_READ}"
    )
    return Inventory(
        began, sorted([*items, *(Item("user", "", "", name) for (name,) in users)]), ["sequence"] * bool(hidden)
    )
