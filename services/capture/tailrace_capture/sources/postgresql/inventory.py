"""Takes the inventory of a PostgreSQL source: its sequences, and the objects that no writer carries over."""

import json
import time

from tailrace.config.patterns import Patterns
from tailrace.model import objects
from tailrace.model.objects import SourceObject
from tailrace.model.table import TableName
from tailrace_capture.sources.postgresql.catalog.reading import list_tables
from tailrace_capture.sources.postgresql.client.connection import Connection, oid_array
from tailrace_capture.state.inventory import Inventory

_ACTION = "('{{NO ACTION,RESTRICT,CASCADE,SET NULL,SET DEFAULT}}'::text[])[strpos('arcnd', {}::text)]"
# Each column that draws from a sequence, as an identity or by its default.
_DRAWN = """(
    SELECT refobjid, refobjsubid, objid FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'i'
    UNION SELECT adrelid, adnum, refobjid FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass
        AND objid = d.oid AND refclassid = 'pg_class'::regclass) drawn (relation, number, sequence)
JOIN pg_sequence ON seqrelid = sequence JOIN pg_attribute ON (attrelid, attnum) = (relation, number)"""
_MAY_READ = "has_sequence_privilege(seqrelid, 'SELECT, USAGE')"
_NONE = "'{}'::text[]"
_DEFERRAL = "CASE WHEN condeferred THEN 'DEFERRABLE INITIALLY DEFERRED' WHEN condeferrable THEN 'DEFERRABLE' END"
# Whether the index has nothing but whole columns in their usual order. Its row is read as JSON for newer fields.
_IS_PLAIN = """relam = 403 AND indpred IS NULL AND indexprs IS NULL AND indnatts = indnkeyatts
    AND to_jsonb(i) ->> 'indnullsnotdistinct' IS DISTINCT FROM 'true'
    AND NOT EXISTS (SELECT FROM pg_opclass WHERE oid = ANY (indclass) AND NOT opcdefault)
    AND NOT EXISTS (SELECT FROM generate_series(0, indnkeyatts - 1) part JOIN pg_attribute
        ON attrelid = indrelid AND attnum = indkey[part] AND attcollation <> indcollation[part])"""
# The definition is cut after the names of the index and its table.
_INDEXES = f"""indrelid, relname, regexp_replace(pg_get_indexdef(indexrelid), '^(?:"[^"]*"|[^"])*? USING ', 'USING '),
    ARRAY[CASE WHEN {_IS_PLAIN} THEN '{objects.PLAIN}' END, CASE WHEN contype = 'u' THEN '{objects.CONSTRAINT}' END,
        CASE WHEN indpred IS NOT NULL THEN '{objects.PARTIAL}' END, {_DEFERRAL}]
FROM pg_index i JOIN pg_class c ON c.oid = indexrelid
LEFT JOIN pg_constraint ON conindid = indexrelid AND conrelid = indrelid AND contype IN ('u', 'x')
WHERE indisvalid AND NOT indisprimary AND NOT indisexclusion"""
_EXPRESSIONS = (
    f"attrelid, attname, pg_get_expr(adbin, adrelid), {_NONE} FROM pg_attribute"
    " JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE NOT attisdropped"
)
_GUARDING_DOMAINS = """WITH RECURSIVE guarding (oid) AS (
    SELECT oid FROM pg_type WHERE typnotnull UNION SELECT contypid FROM pg_constraint WHERE contypid <> 0
    UNION SELECT t.oid FROM pg_type t JOIN guarding g ON g.oid = typbasetype) TABLE guarding"""
_OF_TABLES = {  # each selects a table, a name, a value and options
    objects.COUNTER: f"relation, attname, coalesce(pg_sequence_last_value(seqrelid)::numeric + 1, seqstart), {_NONE}"
    f" FROM {_DRAWN} WHERE {_MAY_READ}",
    objects.ACTIONS: f"conrelid, conname, {_ACTION.format('confdeltype')} || ',' || {_ACTION.format('confupdtype')},"
    f" ARRAY[CASE confmatchtype WHEN 'f' THEN 'MATCH FULL' END, {_DEFERRAL}] FROM pg_constraint WHERE contype = 'f'",
    objects.CHECK: "conrelid, conname, pg_get_expr(conbin, conrelid),"
    " ARRAY[CASE WHEN NOT convalidated THEN 'NOT VALID' END] FROM pg_constraint k"
    " WHERE contype = 'c' AND to_jsonb(k) ->> 'conenforced' IS DISTINCT FROM 'false'",
    objects.EXCLUSION: f"conrelid, conname, pg_get_constraintdef(oid), {_NONE} FROM pg_constraint WHERE contype = 'x'",
    objects.UNIQUE: f"{_INDEXES} AND indisunique",
    objects.INDEX: f"{_INDEXES} AND NOT indisunique AND NOT ({_IS_PLAIN})",
    objects.DEFAULT: f"{_EXPRESSIONS} AND attgenerated = ''",
    objects.GENERATED: f"{_EXPRESSIONS} AND attgenerated <> ''",
    objects.DOMAIN: f"attrelid, attname, '', {_NONE} FROM pg_attribute"
    f" WHERE NOT attisdropped AND atttypid IN ({_GUARDING_DOMAINS})",
    objects.TRIGGER: f"tgrelid, tgname, pg_get_triggerdef(oid), {_NONE} FROM pg_trigger"
    " WHERE NOT tgisinternal AND tgenabled <> 'D'",
    objects.POLICY: f"polrelid, polname, '', {_NONE} FROM pg_policy",
    "sequence step of": f"relation, attname, '', {_NONE} FROM {_DRAWN} WHERE seqincrement <> 1",
    "deferral of": f"conrelid, conname, '', {_NONE} FROM pg_constraint WHERE condeferrable AND contype = 'p'",
    "partitioning of": f"partrelid, '', '', {_NONE} FROM pg_partitioned_table",
}
_NO_EXTENSIONS = "NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (o.tableoid, o.oid, 'e'))"
_OF_SCHEMAS = {  # each selects a schema, a name, a value and options
    objects.VIEW: f"relnamespace, relname, rtrim(pg_get_viewdef(oid), ';'), coalesce(reloptions, {_NONE})"
    f" FROM pg_class o WHERE relkind = 'v' AND {_NO_EXTENSIONS}",
    "materialized view": f"relnamespace, relname, pg_get_viewdef(oid), {_NONE} FROM pg_class WHERE relkind = 'm'",
    "sequence": f"relnamespace, relname, '', {_NONE} FROM pg_class WHERE relkind = 'S'"
    f" AND oid NOT IN (SELECT sequence FROM {_DRAWN})",
    objects.ROUTINE: "pronamespace, proname, string_agg(CASE WHEN prokind <> 'a' THEN pg_get_functiondef(oid) END,"
    f" ';' ORDER BY oid), {_NONE} FROM pg_proc o WHERE {_NO_EXTENSIONS} AND oid > 16383 GROUP BY 1, 2",
    "type": f"typnamespace, typname, '', {_NONE} FROM pg_type o WHERE {_NO_EXTENSIONS}"
    " AND (typtype IN ('d', 'e', 'r') OR typrelid IN (SELECT oid FROM pg_class WHERE relkind = 'c'))",
    "extension": f"extnamespace, extname, '', {_NONE} FROM pg_extension",
}


def take_inventory(connection: Connection, tables: list[str]) -> Inventory:
    began, patterns = time.time_ns() // 1000, Patterns(tables)
    selected = {oid: name for oid, name in list_tables(connection).items() if name in patterns}
    names = {name.schema for name in selected.values()}
    namespaces = connection.query("SELECT oid, nspname FROM pg_namespace")
    schemas = {int(oid): TableName(name, "") for oid, name in namespaces if name in names}
    items = [item for kind, query in _OF_TABLES.items() for item in _select(connection, kind, query, selected)]
    items += [item for kind, query in _OF_SCHEMAS.items() for item in _select(connection, kind, query, schemas)]
    users = connection.query("SELECT rolname FROM pg_roles WHERE rolcanlogin")
    items += [SourceObject(objects.USER, "", "", name) for (name,) in users]
    hidden = connection.query(
        f"SELECT 1 FROM {_DRAWN} WHERE relation = ANY ({oid_array(selected)}) AND NOT {_MAY_READ}"
    )
    return Inventory(began, sorted(items), ["sequence"] * bool(hidden))


def _select(connection: Connection, kind: str, query: str, places: dict[int, TableName]) -> list[SourceObject]:
    """Return the objects that the query finds in these tables or schemas."""
    rows = connection.query(
        f"SELECT oid, name, value, to_json(array_remove(options, NULL)) FROM (SELECT {query})"
        f" found (oid, name, value, options) WHERE oid = ANY ({oid_array(places)})"
    )
    return [
        SourceObject(kind, *places[int(oid)], name, (value or "").strip(), tuple(json.loads(options)))
        for oid, name, value, options in rows
    ]
