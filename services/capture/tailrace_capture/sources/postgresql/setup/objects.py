"""The SQL that creates and removes a pipeline's publications, functions and event triggers."""

from tailrace.model.table import double_quoted
from tailrace_capture.sources.postgresql.catalog.queries import FIRST_OWN_OID, descriptions, identity, membership
from tailrace_capture.sources.postgresql.client.connection import PRINTING, literal
from tailrace_capture.sources.postgresql.setup.names import Names

FORMAT = 1  # of these objects, and of the records that the triggers write
_DEFINER = "LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp"


def removal(names: Names) -> str:
    """The triggers go with their functions."""
    return (
        f"DROP SCHEMA IF EXISTS {names.schema} CASCADE;\nDROP PUBLICATION IF EXISTS {names.inserts}, {names.changes};"
    )


def creation(names: Names, user: str, version: int) -> str:
    """Return one transaction that replaces all of the objects. `user` is the one that capture runs as."""
    schema, role = names.schema, double_quoted(user)
    generated = ", publish_generated_columns = stored" if version >= 18 else ""
    return f"""BEGIN;
{removal(names)}
CREATE PUBLICATION {names.inserts} WITH (publish = 'insert, truncate'{generated});
CREATE PUBLICATION {names.changes} WITH (publish = 'update, delete'{generated});
CREATE SCHEMA {schema};
-- Any role can write a message to the log, so the triggers mark theirs with a secret. No publication has a view.
CREATE MATERIALIZED VIEW {schema}.installation AS
SELECT {FORMAT} AS format, 'tailrace:' || gen_random_uuid() AS secret;
{_for_capture(names)}
{_for_triggers(names)}
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA {schema} FROM PUBLIC;
REVOKE ALL ON {schema}.installation FROM PUBLIC;
GRANT USAGE ON SCHEMA {schema} TO {role};
GRANT SELECT ON {schema}.installation TO {role};
GRANT EXECUTE ON FUNCTION {schema}.publish, {schema}.invalidate, {schema}.remove TO {role};
DO $$ BEGIN
    CREATE EVENT TRIGGER {names.slot}_start ON ddl_command_start WHEN TAG IN ('ALTER TABLE')
        EXECUTE FUNCTION {schema}.before_ddl();
    CREATE EVENT TRIGGER {names.slot}_end ON ddl_command_end EXECUTE FUNCTION {schema}.after_ddl();
    CREATE EVENT TRIGGER {names.slot}_drop ON sql_drop EXECUTE FUNCTION {schema}.after_ddl();
    ALTER EVENT TRIGGER {names.slot}_start ENABLE ALWAYS;
    ALTER EVENT TRIGGER {names.slot}_end ENABLE ALWAYS;
    ALTER EVENT TRIGGER {names.slot}_drop ENABLE ALWAYS;
EXCEPTION WHEN insufficient_privilege THEN
    RAISE NOTICE 'This role cannot create event triggers, so Tailrace will poll for schema changes.';
END $$;
COMMIT;"""


def _for_capture(names: Names) -> str:
    schema = names.schema
    return f"""
-- Adds a table to a publication, or drops it from there.
CREATE FUNCTION {schema}.list(publication text, leaf regclass, listed boolean) RETURNS void {_DEFINER}
SET lock_timeout = '2s' AS $$ BEGIN
    IF listed <> ({membership("publication", "leaf")} IS NOT NULL) THEN
        EXECUTE format('ALTER PUBLICATION %I %s TABLE ONLY %s',
            publication, CASE WHEN listed THEN 'ADD' ELSE 'DROP' END, leaf);
    END IF;
END $$;

-- Publishes a table, but its updates and deletes only if it has a replica identity.
CREATE FUNCTION {schema}.enlist(leaf regclass, wanted boolean) RETURNS void {_DEFINER} AS $$ BEGIN
    PERFORM {schema}.list('{names.inserts}', leaf, wanted);
    FOR pass IN 1..2 LOOP  -- the first may wait for DDL that drops the identity
        PERFORM {schema}.list('{names.changes}', leaf, wanted AND {identity("l")} IS NOT NULL)
        FROM pg_class l WHERE oid = leaf;
    END LOOP;
END $$;

-- Capture may publish only what it may read.
CREATE FUNCTION {schema}.publish(leaf regclass, wanted boolean) RETURNS void {_DEFINER} AS $$ BEGIN
    IF wanted AND NOT has_table_privilege(session_user, coalesce(pg_partition_root(leaf), leaf), 'SELECT') THEN
        RAISE insufficient_privilege;
    END IF;
    PERFORM {schema}.enlist(leaf, wanted);
END $$;

-- Servers from before May 2025 may go on skipping a table that was published beside an open transaction.
CREATE FUNCTION {schema}.invalidate() RETURNS void {_DEFINER} AS $$ BEGIN
    CREATE PUBLICATION {names.slot}_fleeting;
    DROP PUBLICATION {names.slot}_fleeting;
END $$;

CREATE FUNCTION {schema}.remove() RETURNS void {_DEFINER} AS $$ BEGIN
{removal(names)}
END $$;"""


def _for_triggers(names: Names) -> str:
    """No failure of theirs reaches the DDL. What they miss, capture's polls find."""
    schema, inserts, changes = names.schema, literal(names.inserts), literal(names.changes)
    printing = " ".join(f"SET {name} = '{value}'" for name, value in PRINTING.items())
    published = "SELECT prrelid FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE pubname ="
    return rf"""
-- A published table cannot become unlogged, nor get a new expression for a virtual column. So it leaves the
-- publications if the statement seems to ask for that. A wrong guess costs only a copy.
-- The statement may name any of the table's ancestors.
CREATE FUNCTION {schema}.make_way(path text) RETURNS void {_DEFINER}
SET standard_conforming_strings = on AS $$
DECLARE said text; asked text := '[^;]*\mset\s+(unlogged|expression)';
BEGIN
    GET DIAGNOSTICS said = PG_CONTEXT;
    said := replace(lower(said || current_query()), '"', '');
    path := ',' || replace(translate(lower(path), '" ', ''), '$user', lower(session_user)) || ',';
    IF said ~ asked THEN
        PERFORM {schema}.enlist(leaf, false) FROM (WITH RECURSIVE line (leaf, oid) AS (
                SELECT oid, oid FROM ({published} {inserts}) listed (oid)
                UNION SELECT leaf, inhparent FROM line JOIN pg_inherits ON inhrelid = line.oid) TABLE line) line
            JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace,
            regexp_replace(replace(lower(nspname), '"', ''), '(\W)', '\\\1', 'g') home,
            regexp_replace(replace(lower(relname), '"', ''), '(\W)', '\\\1', 'g') own
        WHERE pg_has_role(session_user, relowner, 'MEMBER')
            AND (said ~ ('\W' || home || '\s*\.\s*' || own || '\s' || asked)
                OR said ~ ('\s' || own || '\s' || asked)
                AND strpos(path, ',' || translate(lower(nspname), '" ', '') || ',') > 0);
    END IF;
EXCEPTION WHEN OTHERS THEN NULL;
END $$;

-- It runs under the session's search path in order to read it, so it names nothing without its schema.
CREATE FUNCTION {schema}.before_ddl() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
    PERFORM {schema}.make_way(pg_catalog.current_setting('search_path'));
END $$;

-- Keeps the publications right, and records the changed tables in the DDL's own transaction.
CREATE FUNCTION {schema}.after_ddl() RETURNS event_trigger {_DEFINER}
{printing}
SET jit = off SET enable_seqscan = off AS $$
DECLARE objects int; touched oid[]; created oid[]; dropped oid[]; retyped boolean; roots oid[];
BEGIN
    IF tg_event = 'sql_drop' THEN
        SELECT count(*), array_agg(objid) FILTER (WHERE classid = 'pg_class'::regclass AND objsubid > 0),
            array_agg(objid) FILTER (WHERE object_type = 'table')
        INTO objects, touched, dropped FROM pg_event_trigger_dropped_objects() WHERE NOT is_temporary;
    ELSE
        SELECT count(*), array_agg(objid) FILTER (WHERE classid = 'pg_class'::regclass),
            array_agg(objid) FILTER (WHERE command_tag = 'CREATE TABLE'), bool_or(command_tag = 'ALTER TYPE')
        INTO objects, touched, created, retyped
        FROM pg_event_trigger_ddl_commands() WHERE schema_name IS DISTINCT FROM 'pg_temp';
    END IF;
    IF objects = 0 OR tg_tag LIKE '% PUBLICATION' THEN
        RETURN;
    END IF;
    touched := ARRAY(WITH RECURSIVE family (oid) AS (
        SELECT coalesce(indrelid, each) FROM unnest(touched) each LEFT JOIN pg_index ON indexrelid = each
        UNION SELECT attrelid FROM pg_attribute
            WHERE retyped AND atttypid >= {FIRST_OWN_OID} AND attrelid IN ({published} {inserts})
        UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = family.oid) SELECT oid FROM family);
    PERFORM {schema}.list({changes}, l.oid, false) FROM pg_class l
    WHERE l.oid = ANY (ARRAY({published} {changes} AND (tg_event = 'sql_drop' OR prrelid = ANY (touched))))
        AND {identity("l")} IS NULL;
    BEGIN
        IF current_setting('transaction_isolation') <> 'read committed' THEN  -- its snapshot of the catalog may be old
            RETURN;
        END IF;
        roots := ARRAY(SELECT DISTINCT coalesce(pg_partition_root(each), each) FROM unnest(touched) each);
        PERFORM {schema}.enlist(oid, true) FROM pg_class l
        WHERE oid = ANY (created) AND relispartition AND relkind = 'r' AND relpersistence = 'p' AND EXISTS (
            {published} {inserts} AND pg_partition_root(prrelid) = pg_partition_root(l.oid));
        PERFORM pg_logical_emit_message(true, secret, convert_to(json_build_object(
            'created', created::int8[], 'dropped', dropped::int8[],
            'found', {descriptions("roots", inserts, changes)})::text, 'UTF8'))
        FROM {schema}.installation;
        -- A message is sorted by where it ends, so a row that is written next could be decoded before it.
        PERFORM pg_logical_emit_message(true, 'tailrace', '');
    EXCEPTION WHEN OTHERS THEN NULL;
    END;
EXCEPTION WHEN OTHERS THEN NULL;
END $$;"""
