"""A PostgreSQL source into each target that keeps equal tables, judged by `verify`."""

from contextlib import closing

import pytest

from support import clickhouse, lake
from support.databases import MySQL
from support.postgresql import differences
from support.starrocks import StandIn
from support.waiting import eventually
from tailrace_writers.sql.tables import digest

# Each type's values, of which the first is long enough to be stored out of line if the type can be.
TYPES = {
    "text": ["repeat('é \\', 4000)", "''", "'NULL '"],
    "varchar(20000)": ["repeat('v', 9000)", "' '"],
    "char(3)": ["'a'"],
    "bytea": ["decode(repeat('00ff', 4000), 'hex')", "''"],
    "json": ["""('{"a":  1e400, "a": "' || repeat('j', 9000) || '"}')::json""", "'null'"],
    "jsonb": ["to_jsonb(repeat('b', 9000))", "'1.10'"],
    "int[]": ["array_fill(7, ARRAY[3000])", "'[0:1]={1,NULL}'"],
    "numeric": [
        "(repeat('9', 9000) || '.50')::numeric",
        "1e-120",
        "'NaN'",
        "'-Infinity'",
        "repeat('8', 5000)::numeric",
    ],
    "numeric(12,2)": ["1.5", "-0.01"],
    "money": ["92233720368547758.07"],
    "real": ["1.1", "'1e-45'", "'3.4028235e38'"],
    "float8": ["0.30000000000000004", "'5e-324'"],
    "boolean": ["true", "false"],
    "oid": ["4294967295"],
    "uuid": ["md5('')::uuid"],
    "date": ["'0001-01-01'", "'9999-12-31'"],
    "time": ["'24:00'", "'00:00:00.000001'"],
    "timestamp": ["'0001-01-01 00:00:00.000001'"],
    "timestamptz": ["'9999-12-31 23:59:59.999999+00'", "'1890-01-01 00:00+00:19:32'"],
    "interval": ["'1 mon -1 day'"],
}
OUT_OF_LINE = ("text", "varchar(20000)", "bytea", "json", "jsonb", "int[]", "numeric")
NOT_FINITE = {"real": "NaN", "float8": "-Infinity", "numeric(5,2)": "NaN", "date": "0044-03-15 BC"}
EAGER = {"every": "2s", "share": 1}
slow = pytest.mark.slow


@pytest.fixture
def section(request, tmp_path):
    """The target's part of the pipeline file."""
    match request.param:
        case "mysql":
            server = request.getfixturevalue("target_server")
            with closing((database := MySQL(server)).connection):
                database.run("DROP DATABASE IF EXISTS public")
            yield {"url": server.url}
        case "sqlite":
            yield {"url": f"sqlite:///{tmp_path}/copy.db"}
        case "search":
            prefix = f"{request.getfixturevalue('source').name}-"
            yield {"url": request.getfixturevalue("opensearch_server").url, "options": {"prefix": prefix}}
        case "hudi":
            pytest.importorskip("pyspark")
            yield {"url": f"hudi://{tmp_path}/lake", "flush": "1s", "options": lake.OPTIONS}
        case "iceberg":
            yield {"url": f"iceberg://{tmp_path}/lake", "flush": "1s"}
        case "clickhouse":
            with closing(clickhouse.Front(tmp_path / "clickhouse")) as front:
                yield front.target | {"flush": "1s", "rules": {"public.t": {"options": {"order_by": ["n"]}}}}
        case "starrocks":
            with closing(StandIn((3, 5, 0))) as cluster:
                yield cluster.target | {"flush": "1s"}


def assert_verified(deployment):
    verified = deployment.catch_up().command("verify")
    assert verified.returncode == 0, verified.stdout + verified.stderr


def others(*names):
    return [pytest.param(name, marks=slow) for name in names]


@pytest.mark.parametrize(
    "section", ["mysql", *others("sqlite", "search", "starrocks", "clickhouse", "hudi", "iceberg")], indirect=True
)
def test_unchanged_values_of_every_type_are_kept(source, deploy, section):
    columns = {f"c{place}": type for place, type in enumerate(TYPES)}
    external = (f"ALTER {name} SET STORAGE EXTERNAL" for name, type in columns.items() if type in OUT_OF_LINE)
    source.run(
        f"""CREATE TABLE t (id text PRIMARY KEY, n int, "N" int, {", ".join(map(" ".join, columns.items()))})""",
        f"ALTER TABLE t {', '.join(external)}",
    )
    for place, key in enumerate(["a", "a ", "A", "k" * 900, ""]):
        values = (each[place] if place < len(each) else "NULL" for each in TYPES.values())
        source.run(f"INSERT INTO t VALUES ('{key}', {place}, -1, {', '.join(values)})")
    deployment = deploy(target=None, others={"out": section}, channels=1).start().catch_up()
    source.run("UPDATE t SET n = n + 10", "UPDATE t SET id = 'moved' WHERE id = 'a'", "DELETE FROM t WHERE id = 'a '")
    deployment.catch_up()
    source.run("""UPDATE t SET id = id || '!', "N" = 5""")
    assert_verified(deployment)
    assert deployment.copies("public.t") == 1 and "drifted" not in deployment.log


@slow
@pytest.mark.parametrize(
    ("section", "held"),
    [
        ("mysql", {"real", "float8", "numeric(5,2)", "date"}),
        ("sqlite", {"real", "numeric(5,2)", "date"}),
        ("search", {"date"}),
        ("iceberg", {"numeric(5,2)", "date"}),
        ("clickhouse", {"numeric(5,2)", "date"}),
        ("starrocks", {"real", "float8", "numeric(5,2)", "date"}),
    ],
    indirect=["section"],
)
def test_a_value_that_is_not_finite_is_kept_or_holds_its_table(source, deploy, section, held):
    tables = {f"t{place}": type for place, type in enumerate(NOT_FINITE)}
    for table, type in tables.items():
        source.run(
            f"CREATE TABLE {table} (id int PRIMARY KEY, v {type}, body text)",
            f"ALTER TABLE {table} ALTER body SET STORAGE EXTERNAL",
            f"INSERT INTO {table} VALUES (1, '{NOT_FINITE[type]}', repeat('a', 9000))",
        )
    deployment = deploy(target=None, others={"out": section}, channels=1).start()
    assert not deployment.wait().behind
    source.run(*(f"UPDATE {table} SET id = 2" for table in tables))
    assert not deployment.wait().behind
    assert {type for table, type in tables.items() if deployment.table(f"public.{table}").state == "held"} == held
    for table in (table for table, type in tables.items() if type in held):
        assert "in the source" in deployment.table(f"public.{table}").remedy
        source.run(f"UPDATE {table} SET v = NULL")
        assert deployment.command("recopy", f"public.{table}", "--target", "out").returncode == 0
    eventually(lambda: deployment.wait().equal)
    assert_verified(deployment)


@slow
@pytest.mark.parametrize("section", ["mysql"], indirect=True)
def test_mysql_follows_schema_changes_and_tables_without_a_key(source, deploy, section, target_server):
    source.run(
        'CREATE TABLE t (id serial PRIMARY KEY, "Id" text, ticket bigserial UNIQUE, spare serial)',
        'ALTER TABLE t ALTER spare DROP NOT NULL; CREATE INDEX ix ON t (spare); CREATE INDEX "IX" ON t ("Id")',
        "INSERT INTO t VALUES (0, 'upper', 0, NULL), (1, NULL, 1, 1)",
        "CREATE TABLE bag (v text, n numeric, yes boolean, at timestamptz, span time, f real, m money, u uuid)",
        "ALTER TABLE bag REPLICA IDENTITY FULL",
        "INSERT INTO bag SELECT v, n, true, '2020-01-01', '24:00', 1.1, 1, md5('')::uuid"
        " FROM unnest(ARRAY['a', 'a', 'a ', 'A']) v, unnest(ARRAY[1.0, 1.00, 'NaN']) n",
    )
    deployment = deploy(target=None, others={"out": section}, channels=1).start().catch_up()
    source.run(
        "ALTER TABLE t ADD label text NOT NULL DEFAULT 'it''s \\ é', ADD yes boolean DEFAULT true,"
        " ADD n numeric DEFAULT 1.50, ADD at timestamptz DEFAULT '0001-01-01', ADD raw bytea DEFAULT '\\x00',"
        """ ADD span time DEFAULT '24:00', ADD m money DEFAULT -1000, ADD "LABEL" real DEFAULT 1.1""",
        'UPDATE t SET "Id" = \'changed\', "LABEL" = 2 WHERE id = 1',
        "DELETE FROM bag WHERE v = 'a ' OR ctid = (SELECT min(ctid) FROM bag WHERE v = 'a' AND n::text = '1.00')",
        "UPDATE bag SET yes = false WHERE v = 'A'",
    )
    assert_verified(deployment)
    with closing((mysql := MySQL(target_server)).connection):
        assert mysql.run(f"SELECT id, Id_{digest('Id')}, spare FROM public.t") == [
            (0, "upper", None),
            (1, "changed", 1),
        ]
        source.run("ALTER TABLE t DROP label")
        assert_verified(deployment)
        assert mysql.run("SELECT LABEL FROM public.t WHERE id = 1") == [(2,)]
        mysql.run(f"UPDATE public.t SET Id_{digest('Id')} = 'damaged'")
    assert deployment.command("verify").returncode == 1
    assert [deployment.copies(f"public.{table}") for table in ("t", "bag")] == [1, 1]


@slow
@pytest.mark.parametrize("section", ["mysql"], indirect=True)
def test_mysql_never_merges_long_keys_and_the_scrub_reads_them(source, deploy, section, target_server):
    source.run(
        "CREATE TABLE clash (id text PRIMARY KEY)",
        'CREATE TABLE t (id text PRIMARY KEY, "ID" int)',
        "INSERT INTO t SELECT g || repeat(' ', g % 3) || repeat('x', g % 900), g FROM generate_series(1, 3000) g",
    )
    deployment = deploy(target=None, others={"out": section}, channels=1, scrub=EAGER).start().catch_up()
    with closing((mysql := MySQL(target_server)).connection):
        mysql.run(f"DELETE FROM public.t WHERE ID_{digest('ID')} IN (800, 2)")
        eventually(lambda: mysql.run("SELECT COUNT(*) FROM public.t") == [(3000,)], 120, 0.5)
    source.run("INSERT INTO clash SELECT repeat('k', 800) || g FROM generate_series(1, 2) g")
    assert "the first 768 of id" in deployment.await_state("public.clash", "held").cause


@slow
def test_an_extensions_type_is_kept_where_the_target_has_it(source, target, deploy):
    source.run(*(f"CREATE EXTENSION {name}" for name in ("citext", "hstore", "ltree")))
    target.run("CREATE EXTENSION citext", "CREATE SCHEMA own", "CREATE EXTENSION hstore SCHEMA own")
    source.run(
        "CREATE TYPE mood AS ENUM ('so, so')",
        "CREATE TABLE t (id citext PRIMARY KEY, tags hstore, path ltree, names citext[], moods mood[], n int)",
        "ALTER TABLE t ALTER tags SET STORAGE EXTERNAL",
        """INSERT INTO t VALUES ('Ab', hstore('a', repeat('v', 9000)), 'a.b', '{X}', '{"so, so"}', 0)""",
        "CREATE TABLE bag (name citext, tags hstore)",
        "ALTER TABLE bag REPLICA IDENTITY FULL",
        "INSERT INTO bag VALUES ('a', 'a=>1'), ('A', 'a=>1')",
    )
    deployment = deploy(channels=1).start().catch_up()
    target.run("CREATE EXTENSION ltree")
    source.run(
        "UPDATE t SET n = 1",
        "UPDATE t SET id = 'AB'",
        "ALTER TABLE t ADD later ltree DEFAULT 'x.y'",
        "INSERT INTO t VALUES ('c', '', 'c', '{}', '{}', 2, 'z')",
        "DELETE FROM bag WHERE name::text = 'A'",
    )
    assert_verified(deployment)
    assert differences(source, target) == [] and deployment.copies("public.t") == 1
    types = "SELECT format_type(atttypid, NULL) FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0"
    wanted = ["citext", "own.hstore", "text", "citext[]", "text[]", "integer", "ltree"]
    assert [name for (name,) in target.run(f"{types} ORDER BY attnum")] == wanted
