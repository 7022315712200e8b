"""Reads all that some schemas hold, in a few queries however many tables there are."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from tailrace.model import objects
from tailrace.model.table import TableName
from tailrace_writers.standby.catalog import (
    Catalog,
    StoredCheck,
    StoredColumn,
    StoredForeignKey,
    StoredIndex,
    StoredTable,
)
from tailrace_writers.targets.postgresql.connection import Connection

RELATION, COLLATION, EVENT_TRIGGER = "relation", "collation", "event trigger"  # kinds of object

_SCHEMAS = "(SELECT oid FROM pg_namespace WHERE nspname IN (SELECT jsonb_array_elements_text($1::jsonb)))"
_IN_SCHEMAS = f"IN (SELECT oid FROM pg_class WHERE relkind IN ('r', 'p') AND relnamespace IN {_SCHEMAS})"


def _names(table: str, numbers: str) -> str:
    return (
        f"ARRAY(SELECT coalesce(attname::text, '') FROM unnest({numbers}) WITH ORDINALITY part (number, place)"
        f" LEFT JOIN pg_attribute ON (attrelid, attnum) = ({table}, number) ORDER BY place)"
    )


_TABLES = f"""SELECT c.oid, nspname, relname, coalesce(obj_description(c.oid, 'pg_class'), '')
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid {_IN_SCHEMAS}"""
# A counter is an identity's own sequence, or the one that the column's default draws from.
_COLUMNS = f"""SELECT attrelid, attname, coalesce(base.typname, t.typname), attnotnull OR t.typnotnull,
    atthasdef OR attidentity <> '', attgenerated <> '',
    coalesce(CASE WHEN attidentity <> '' THEN pg_get_serial_sequence(attrelid::regclass::text, attname)
        WHEN atthasdef THEN (SELECT refobjid::regclass::text FROM pg_attrdef d
            JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid AND refclassid = 'pg_class'::regclass
            JOIN pg_sequence ON seqrelid = refobjid WHERE (adrelid, adnum) = (attrelid, attnum) LIMIT 1) END, ''),
    t.typtype = 'e', false, false, t.typname = 'citext' OR NOT coalesce(collisdeterministic, true),
    format_type(atttypid, atttypmod)
FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_type base ON base.oid = t.typbasetype
LEFT JOIN pg_collation c ON c.oid = attcollation WHERE attnum > 0 AND NOT attisdropped AND attrelid {_IN_SCHEMAS}"""
_INDEXES = f"""SELECT indrelid, relname, {_names("indrelid", "(indkey::int2[])[0:indnkeyatts - 1]")}, indisunique,
    indisprimary, EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid AND conrelid = indrelid
        AND contype IN ('p', 'u')), indisvalid, indpred IS NOT NULL, indoption::int2[],
    ARRAY(SELECT attname::text FROM pg_depend JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
        WHERE (classid, objid, refclassid) = ('pg_class'::regclass, indexrelid, 'pg_class'::regclass))
FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid {_IN_SCHEMAS}"""
_CHECKS = f"""SELECT conrelid, conname, pg_get_expr(conbin, conrelid), convalidated
FROM pg_constraint WHERE contype = 'c' AND conrelid {_IN_SCHEMAS}"""
_FOREIGN_KEYS = f"""SELECT conrelid, conname, {_names("conrelid", "conkey")}, nspname, relname,
    {_names("confrelid", "confkey")}, convalidated
FROM pg_constraint JOIN pg_class c ON c.oid = confrelid JOIN pg_namespace n ON n.oid = relnamespace
WHERE contype = 'f' AND conrelid {_IN_SCHEMAS}"""
_OTHERS = f"""SELECT * FROM (
    SELECT tgrelid, '{objects.TRIGGER}', tgname FROM pg_trigger WHERE NOT tgisinternal AND tgenabled <> 'D'
    UNION ALL SELECT polrelid, '{objects.POLICY}', polname FROM pg_policy
    UNION ALL SELECT conrelid, '{objects.EXCLUSION}', conname FROM pg_constraint WHERE contype = 'x'
) found (oid) WHERE oid {_IN_SCHEMAS}"""
_OBJECTS = f"""SELECT kind, nspname, name FROM (
    SELECT relnamespace, '{RELATION}', relname FROM pg_class
    UNION ALL SELECT relnamespace, CASE relkind WHEN 'S' THEN 'sequence' WHEN 'v' THEN '{objects.VIEW}'
        ELSE 'materialized view' END, relname FROM pg_class WHERE relkind IN ('S', 'v', 'm')
    UNION ALL SELECT pronamespace, '{objects.ROUTINE}', proname FROM pg_proc
    UNION ALL SELECT typnamespace, 'type', typname FROM pg_type WHERE typtype IN ('c', 'd', 'e', 'r')
    UNION ALL SELECT extnamespace, 'extension', extname FROM pg_extension
    UNION ALL SELECT collnamespace, '{COLLATION}', collname FROM pg_collation
    UNION ALL SELECT pronamespace, '{EVENT_TRIGGER}', evtname FROM pg_event_trigger JOIN pg_proc p ON p.oid = evtfoid
) found (oid, kind, name) JOIN pg_namespace USING (oid) WHERE oid IN {_SCHEMAS}"""
_LETTERS = """SELECT utf8 AND EXISTS (SELECT FROM pg_collation WHERE collname = 'und-x-icu'),
    CASE WHEN utf8 THEN lower(chr(201)) <> chr(201) ELSE true END
FROM (SELECT getdatabaseencoding() = 'UTF8') e (utf8)"""


@dataclass(frozen=True)
class Server:
    version: int
    icu: bool
    knows_case: bool  # the database's own collation does, beyond ASCII


def read_server(connection: Connection) -> Server:
    return Server(connection.version, *connection.rows(_LETTERS)[0])


def read_catalog(connection: Connection, schemas: Collection[str]) -> Catalog:
    def rows(query: str) -> list[tuple[Any, ...]]:
        return connection.rows(query, json.dumps(sorted(schemas)))

    catalog, tables = Catalog(), dict[int, StoredTable]()

    def table(oid: int) -> StoredTable:
        return tables.get(oid) or StoredTable()  # a table that was created meanwhile is left out

    for oid, schema, name, comment in rows(_TABLES):
        tables[oid] = catalog.tables[TableName(schema, name)] = StoredTable(comment)
    for oid, *column in rows(_COLUMNS):
        table(oid).columns[column[0]] = StoredColumn(*column)
    for oid, name, columns, unique, primary, constraint, valid, partial, options, reads in rows(_INDEXES):
        descending, reads = tuple(bool(option & 1) for option in options), frozenset(filter(None, [*columns, *reads]))
        index = StoredIndex(name, tuple(columns), unique, primary, constraint, valid, partial, descending, reads)
        table(oid).indexes[name] = index
    for oid, *check in rows(_CHECKS):
        table(oid).checks[check[0]] = StoredCheck(*check)
    for oid, name, columns, schema, parent, theirs, valid in rows(_FOREIGN_KEYS):
        key = StoredForeignKey(name, tuple(columns), TableName(schema, parent), tuple(theirs), valid)
        table(oid).foreign_keys.append(key)
    for oid, kind, name in rows(_OTHERS):
        table(oid).others.add((kind, name))
    catalog.objects = {(kind, TableName(schema, name)) for kind, schema, name in rows(_OBJECTS)}
    return catalog
