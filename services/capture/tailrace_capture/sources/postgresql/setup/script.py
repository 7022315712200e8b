"""The script by which an administrator lets a user who is no superuser run a pipeline."""

from collections.abc import Collection

from tailrace.model.table import double_quoted
from tailrace_capture.sources.postgresql.catalog.description import Description
from tailrace_capture.sources.postgresql.client.connection import Connection, literal, oid_array
from tailrace_capture.sources.postgresql.setup import objects
from tailrace_capture.sources.postgresql.setup.names import Names

_HOSTS = """-- The server needs wal_level = logical, and a restart after that is set.
-- On RDS and Aurora: set rds.logical_replication = 1 in the parameter group, and run this as the master user.
-- On Cloud SQL: set the flag cloudsql.logical_decoding = on, and run this as a member of cloudsqlsuperuser.
-- On either, that administrator must be a member of each role that owns a selected table."""


def grants(connection: Connection, tables: Collection[Description]) -> list[str]:
    """Return what lets the user read the log, these tables, and the tables that their owners make beside them."""
    user = double_quoted(connection.value("SELECT session_user"))
    plain, rds = f"ALTER ROLE {user} WITH REPLICATION;", f"GRANT rds_replication TO {user};"
    on_rds = connection.query("SELECT 1 FROM pg_roles WHERE rolname = 'rds_replication'")
    lines = (
        [rds] if on_rds else [f"-- On RDS and Aurora, in place of the next line: {' '.join(rds.splitlines())}", plain]
    )
    facts = connection.query(
        "SELECT DISTINCT relnamespace::regnamespace, relowner::regrole, relrowsecurity FROM pg_class"
        f" WHERE oid = ANY ({oid_array(table.oid for table in tables)}) ORDER BY 1, 2"
    )
    if any(secured == "t" for *_, secured in facts):
        lines.append(f"ALTER ROLE {user} WITH BYPASSRLS;")
    for schema in dict.fromkeys(schema for schema, *_ in facts):
        lines += [
            f"GRANT USAGE ON SCHEMA {schema} TO {user};",
            f"GRANT SELECT ON ALL SEQUENCES IN SCHEMA {schema} TO {user};",
        ]
    lines += [f"GRANT SELECT ON {double_quoted(*table.name)} TO {user};" for table in tables]
    for schema, owner in dict.fromkeys(fact[:2] for fact in facts):
        lines += [
            f"ALTER DEFAULT PRIVILEGES FOR ROLE {owner} IN SCHEMA {schema} GRANT SELECT ON {kind} TO {user};"
            for kind in ("TABLES", "SEQUENCES")
        ]
    return lines


def script(connection: Connection, names: Names, tables: Collection[Description], *, installed: bool) -> str:
    """Return the script. It leaves objects that are `installed` alone, since new ones would cost a copy."""
    lines = [f"-- Run this in the database {connection.server.database!r}.", _HOSTS, *grants(connection, tables)]
    if not installed:
        lines.append(objects.creation(names, connection.value("SELECT session_user"), connection.server.version))
    leaves = oid_array(leaf.oid for table in tables for leaf in table.leaves if leaf.logged)
    for (leaf,) in connection.query(f"SELECT unnest({leaves})::regclass"):
        lines.append(f"SELECT FROM {names.schema}.publish({literal(leaf)}, true);")
    return "\n".join(lines) + "\n"
