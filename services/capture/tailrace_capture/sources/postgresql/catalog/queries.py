"""The SQL that describes tables, for capture's polls and for its event triggers alike.

It locks no table, which rules out `pg_get_expr` and `pg_partition_tree`.
"""

FIRST_OWN_OID = 10_000  # lower ones are built in, and the same on every server

TABLES = """
SELECT c.oid, nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p') AND NOT relispartition AND relpersistence <> 't'
    AND nspname NOT IN ('pg_catalog', 'information_schema')"""


def identity(leaf: str) -> str:
    """Return the expression for the names of a table's replica identity. It is NULL if updates cannot be published."""
    return f"""(
        SELECT CASE WHEN NOT bool_or(a.attgenerated = 'v') THEN array_agg(a.attname ORDER BY a.attname) END
        FROM pg_attribute a WHERE a.attrelid = {leaf}.oid AND a.attnum > 0 AND NOT a.attisdropped
            AND ({leaf}.relreplident = 'f' OR a.attnum = ANY ((
                SELECT i.indkey[0:i.indnkeyatts - 1] FROM pg_index i
                WHERE i.indrelid = {leaf}.oid AND i.indisvalid AND i.indimmediate AND CASE {leaf}.relreplident
                    WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END LIMIT 1)::int2[])))"""


def membership(publication: str, leaf: str) -> str:
    """Return the expression for the OID of a table's entry in a publication, which is new each time it is added."""
    return (
        f"(SELECT m.oid::int8 FROM pg_publication_rel m JOIN pg_publication p ON p.oid = m.prpubid"
        f" WHERE p.pubname = {publication} AND m.prrelid = {leaf})"
    )


_COLUMNS = """
SELECT json_agg(json_build_array(
    a.attnum, a.attname, a.atttypid::int8, a.atttypmod, format_type(a.atttypid, a.atttypmod),
    a.attnotnull AND NOT EXISTS (
        SELECT FROM pg_constraint
        WHERE conrelid = c.oid AND contype = 'n' AND NOT convalidated AND conkey[1] = a.attnum),
    a.attidentity <> '' OR coalesce(d.adbin::text LIKE '%:funcid 1574 %', false),
    a.attgenerated = '' OR a.attgenerated = 's' AND current_setting('server_version_num')::int >= 180000,
    CASE WHEN a.attgenerated <> '' THEN json_build_array(hashtextextended(d.adbin::text, 0),
        ARRAY(SELECT hit[1]::int FROM regexp_matches(d.adbin::text, ':varattno ([0-9]+)', 'g') hit)) END
) ORDER BY a.attnum)
FROM pg_attribute a LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped"""

_INDEXES = """
SELECT json_agg(json_build_array(
    x.relname, i.indkey[0:i.indnkeyatts - 1], i.indoption[0:i.indnkeyatts - 1], i.indisunique AND i.indimmediate,
    i.indisprimary, i.indisreplident,
    x.relam = 403 AND NOT EXISTS (SELECT FROM pg_opclass WHERE oid = ANY (i.indclass) AND NOT opcdefault)
        AND NOT EXISTS (SELECT FROM generate_series(0, i.indnkeyatts - 1) part JOIN pg_attribute
            ON attrelid = c.oid AND attnum = i.indkey[part] AND attcollation <> i.indcollation[part]),
    coalesce((SELECT min(oid::int8) FROM pg_constraint WHERE conrelid = c.oid AND conindid = x.oid AND contype <> 'f'),
        x.oid::int8)
) ORDER BY x.relname)
FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid
WHERE i.indrelid = c.oid AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL"""

_FOREIGN_KEYS = """
SELECT json_agg(json_build_array(f.conname, f.conkey, s.nspname, p.relname, ARRAY(
    SELECT attname FROM unnest(f.confkey) WITH ORDINALITY k JOIN pg_attribute ON attrelid = p.oid AND attnum = k.k
    ORDER BY k.ordinality)) ORDER BY f.conname)
FROM pg_constraint f JOIN pg_class p ON p.oid = f.confrelid JOIN pg_namespace s ON s.oid = p.relnamespace
WHERE f.conrelid = c.oid AND f.contype = 'f' AND f.conparentid = 0"""

# Each change of a column writes a new version of its row, so `stamp` changes with any ALTER that rewrites values.
_LEAVES = """
WITH RECURSIVE tree (oid, link) AS (
    SELECT c.oid, 0::int8 UNION ALL
    SELECT inhrelid, link + i.xmin::text::int8 FROM tree JOIN pg_inherits i ON inhparent = tree.oid
    WHERE c.relkind = 'p' AND NOT inhdetachpending)
SELECT json_agg(json_build_array(
    l.oid::int8, l.relkind = 'r' AND l.relpersistence = 'p', l.relfilenode::int8, own.stamp, tree.link,
    {inserts}, {changes}, {identity}, own.names, own.missing
) ORDER BY l.oid)
FROM tree JOIN pg_class l USING (oid), LATERAL (
    SELECT hashtextextended(string_agg(xmin || ':' || cmin, ' ' ORDER BY attnum), 0) AS stamp,
        json_agg(attname ORDER BY attnum) AS names,
        json_object_agg(attname, array_to_string(attmissingval, '')) FILTER (WHERE atthasmissing) AS missing
    FROM pg_attribute WHERE attrelid = l.oid AND attnum > 0 AND NOT attisdropped) own
WHERE l.relkind <> 'p'"""

# A label's `xmin` and the dropped fields show a change that was undone, while rows may have been printed under it.
_TYPES = f"""
WITH RECURSIVE used (oid, parts) AS (
    SELECT 0::oid, ARRAY(SELECT DISTINCT atttypid FROM pg_attribute WHERE attrelid = ANY ({{roots}}) AND attnum > 0)
    UNION
    SELECT t.oid, ARRAY[t.typbasetype, t.typelem]
        || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped)
        || ARRAY(SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid))
    FROM used JOIN pg_type t ON t.oid = ANY (used.parts) AND t.oid >= {FIRST_OWN_OID})
SELECT json_object_agg(t.oid, json_build_array(
    CASE WHEN t.typcategory = 'A' AND t.typtype = 'b' THEN 'a' ELSE t.typtype::text END, s.nspname, used.parts::int8[],
    format_type(nullif(t.typbasetype, 0), t.typtypmod),
    ARRAY(SELECT json_build_array(oid || ':' || xmin, enumlabel) FROM pg_enum
        WHERE enumtypid = t.oid ORDER BY enumsortorder),
    ARRAY(SELECT attnum || ':' || atttypid FROM pg_attribute
        WHERE attrelid = t.typrelid AND attnum > 0 ORDER BY attnum)))
FROM used JOIN pg_type t USING (oid) JOIN pg_namespace s ON s.oid = t.typnamespace"""


def descriptions(roots: str, inserts: str, changes: str) -> str:
    """Return the expression for the JSON that `parse_descriptions` reads.

    `roots` is an array of the tables' OIDs, and the others are the publications' names as literals.
    """
    leaves = _LEAVES.format(
        inserts=membership(inserts, "l.oid"), changes=membership(changes, "l.oid"), identity=identity("l")
    )
    return f"""json_build_object('tables', ARRAY(
SELECT json_build_array(c.oid::int8, n.nspname, c.relname, c.relkind = 'p', c.relnatts,
    (SELECT description FROM pg_description WHERE (objoid, classoid, objsubid) = (c.oid, 'pg_class'::regclass, 0)),
    ({_COLUMNS}), ({_INDEXES}), ({_FOREIGN_KEYS}), ({leaves}))
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = ANY ({roots}) AND c.relkind IN ('r', 'p') AND c.relpersistence <> 't'),
'types', ({_TYPES.format(roots=roots)}))"""
