"""The SQLAlchemy writer by itself: on SQLite, and as far as compiling goes for Oracle and SQL Server."""

import re
from contextlib import closing
from dataclasses import replace
from io import StringIO
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations
from hypothesis import given, settings
from hypothesis import strategies as st

from support.encoding import batch_of, delete, insert
from support.tables import BIGINT, EVERY_TYPE, INT, VARCHAR, index, table_of, text, values_of
from tailrace.errors import Blocked, Fenced, Missing, Refused, RefusedRow, TailraceError, Unavailable
from tailrace.model.table import Column, Kind, TableName, Type
from tailrace_writers.api import Rows
from tailrace_writers.drivers import transactional
from tailrace_writers.targets.anysql import oracle
from tailrace_writers.targets.anysql.link import Link
from tailrace_writers.targets.anysql.model import AnySQLOptions, Model
from tailrace_writers.targets.anysql.schema import Schema
from tailrace_writers.targets.anysql.state import state_table

NAME = TableName("shop", "t")
EVERY = table_of({"id": INT, **EVERY_TYPE})
OLD = table_of({"id": INT, "n": INT, "a": VARCHAR, "gone": INT}, (1,), index("u", 3, kind="unique"))
NEW = table_of({"id": INT, "n": BIGINT, "b": VARCHAR, "new": Column(5, "", INT, fill="7")}, (1,), index("u", 3))
ROW = st.tuples(st.just(1), *(st.none() | values_of(type) for type in EVERY_TYPE.values()))


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('sqlite')}/t.db"


@pytest.fixture(scope="module")
def target(url):
    with closing(transactional(url, {}, "p/t")) as target:
        target.prepare()
        target.tables.create(NAME, EVERY, "")
        yield target


@settings(derandomize=True, max_examples=40, deadline=None)
@given(row=ROW)
def test_a_row_reads_back_as_it_was_from_sqlite_and_from_arrow(target, row):
    batch = batch_of(EVERY, [insert(EVERY, row)])
    target.write(NAME, batch)
    assert target.read(NAME, EVERY, [(1,)]) == [row]
    target.rollback()
    (arrow,) = Rows(batch, removed=False, present=True).arrow().to_pylist()
    assert tuple(arrow.values()) == row


def test_a_change_is_followed_in_place(target, url):
    name = TableName("shop", "altered")
    target.tables.create(name, OLD, "")
    target.write(name, batch_of(OLD, [insert(OLD, (1, 2, "a", 4))]))
    target.commit()
    target.tables.alter(name, OLD, NEW, "")
    assert target.read(name, NEW, [(1,)]) == [(1, 2, "a", 7)]
    target.rollback()
    found = sa.inspect(sa.create_engine(url, poolclass=sa.NullPool)).get_indexes("shop__altered")
    assert [(each["column_names"], each["unique"]) for each in found] == [(["b"], 0)]
    with pytest.raises(Missing):  # so it is copied again
        target.tables.alter(name, NEW, replace(NEW, key=(1, 2)), "")


def test_a_row_with_a_zero_date_is_refused_but_can_be_deleted(target):
    row = tuple(1 if c.id == 1 else "0000-00-00" if c.type.kind is Kind.DATE else None for c in EVERY.columns)
    with pytest.raises(RefusedRow, match="zero_dates"):
        target.write(NAME, batch_of(EVERY, [insert(EVERY, row)]))
    target.write(NAME, batch_of(EVERY, [delete(EVERY, row)]))
    target.rollback()


def test_a_zombie_is_fenced_with_its_rows(target, url):
    with closing(transactional(url, {}, "p/t")) as zombie:
        target.store("channel/0", "new", 0)
        target.commit()
        zombie.write(NAME, batch_of(EVERY, [insert(EVERY, (2, *[None] * len(EVERY_TYPE)))]))
        zombie.store("channel/0", "old", 0)
        with pytest.raises(Fenced):
            zombie.commit()
    assert target.read(NAME, EVERY, [(2,)]) == []
    target.rollback()


@pytest.mark.parametrize("bad", ["nosuch://u:secret@host/db", "oracle+oracledb://u:secret@127.0.0.1:1/", "sqlite://"])
def test_a_url_that_cannot_work_says_why_without_its_password(bad):
    with pytest.raises(TailraceError) as raised:
        transactional(bad, {}, "p/t")
    assert raised.value.remedy and "secret" not in str(raised.value)


def compiled(dialect, act):
    out = StringIO()
    context = MigrationContext.configure(
        dialect_name=dialect, opts={"as_sql": True, "literal_binds": True, "output_buffer": out}
    )
    act(Schema(Operations(context)), lambda table: Model(NAME, table, context.dialect, AnySQLOptions()))
    statements = (" ".join(each.split()).removesuffix(";") for each in re.split(r"\n\n(?:/|GO)\n", out.getvalue()))
    return [re.sub("_tailrace_[0-9a-f]{16}", "IX", each) for each in statements if each]


TYPES = {
    "oracle": ["i8 NUMBER(19)", "d65_30 NVARCHAR2(136)", "datetime6 TIMESTAMP", "text NCLOB", "varbinary RAW(20)"],
    "mssql": ["u4 BIGINT", "datetime6 DATETIME2(6)", "blob VARBINARY(max)", "text NVARCHAR(max) COLLATE Latin1"],
}
CHANGES = {
    "oracle": """
        ALTER TABLE shop__t DROP COLUMN gone
        ALTER TABLE shop__t MODIFY n NUMBER(19)
        ALTER TABLE shop__t RENAME COLUMN a TO "_tailrace_3"
        ALTER TABLE shop__t RENAME COLUMN "_tailrace_3" TO b
        ALTER TABLE shop__t ADD new INTEGER
        CREATE INDEX "IX" ON shop__t (b)
        ALTER TABLE "o'l]d" RENAME TO "n'ew"
    """,
    "mssql": """
        ALTER TABLE [shop].t DROP COLUMN gone
        ALTER TABLE [shop].t ALTER COLUMN n BIGINT NULL
        EXEC sp_rename '[shop].[t].[a]', '_tailrace_3', 'COLUMN'
        EXEC sp_rename '[shop].[t].[_tailrace_3]', 'b', 'COLUMN'
        ALTER TABLE [shop].t ADD new INTEGER NULL
        CREATE INDEX IX ON [shop].t (b)
        EXEC sp_rename '[shop].[o''l]]d]', 'n''ew'
    """,
}


@pytest.mark.parametrize("dialect", TYPES)
def test_every_type_compiles(dialect):
    (create,) = compiled(dialect, lambda schema, model: schema.create(model(EVERY)))
    assert [each for each in TYPES[dialect] if each not in create] == [] and "IDENTITY" not in create
    assert "PRIMARY KEY (owner, entry)" in str(
        sa.schema.CreateTable(state_table(dialect)).compile(dialect=sa.make_url(f"{dialect}://").get_dialect()())
    )


@pytest.mark.parametrize("dialect", CHANGES)
def test_changes_compile(dialect):
    def change(schema, model):
        schema.alter(model(OLD), model(NEW), {}, lambda _: None)
        schema.rename((model(NEW).sql.schema, "o'l]d"), (model(NEW).sql.schema, "n'ew"))

    assert compiled(dialect, change) == [line.strip() for line in CHANGES[dialect].strip().splitlines()]


@pytest.mark.parametrize(("dialect", "value"), [("oracle", ""), ("mssql", "a ")])
def test_what_a_server_would_change_is_refused(dialect, value):
    table = table_of({"k": VARCHAR})
    model = Model(NAME, table, sa.make_url(f"{dialect}://").get_dialect()(), AnySQLOptions())
    assert model.to_target(table.columns[0], "a") == "a"
    with pytest.raises(RefusedRow):
        model.to_target(table.columns[0], value)
    long = table_of({"k": text(size=2000)})
    assert Model(NAME, long, sa.make_url(f"{dialect}://").get_dialect()(), AnySQLOptions()).obstacle()


def test_sql_server_takes_a_trailing_zero_byte_only_in_a_key_of_one_width():
    dialect, key = sa.make_url("mssql://").get_dialect()(), b"\1" * 15 + b"\0"
    fixed, varying = (table_of({"k": Type(kind, 16)}) for kind in (Kind.BINARY, Kind.VARBINARY))
    assert Model(NAME, fixed, dialect, AnySQLOptions()).to_target(fixed.columns[0], key) == key
    with pytest.raises(RefusedRow, match="padding"):
        Model(NAME, varying, dialect, AnySQLOptions()).to_target(varying.columns[0], key)


def test_oracles_reserved_words_are_quoted():
    dialect = sa.make_url("oracle://").get_dialect()()
    oracle.reserve_words(dialect)
    model = Model(NAME, table_of({"id": INT, "file": INT, "session": INT, "size": INT}), dialect, AnySQLOptions())
    create = " ".join(str(sa.schema.CreateTable(model.sql).compile(dialect=dialect)).split())
    assert '( id INTEGER NOT NULL, "file" INTEGER, "session" INTEGER, "size" INTEGER,' in create


def test_oracle_gets_keepalive_probes_unless_the_url_sets_them():
    assert oracle.connect_arguments(sa.make_url("oracle+oracledb://host")) == {"expire_time": 1}
    assert oracle.connect_arguments(sa.make_url("oracle+oracledb://host?expire_time=5")) == {}


def test_oracles_calls_are_limited_except_while_a_table_is_rewritten(url, monkeypatch):
    limits = []
    with closing(Link(url)) as link:
        monkeypatch.setattr(link.dialect, "name", "oracle")
        monkeypatch.setattr(oracle, "limit_calls", lambda _, limited: limits.append(limited))
        with pytest.raises(Refused), link.rewriting() as connection:
            assert limits == [False]
            connection.exec_driver_sql("SELECT * FROM absent")
        assert limits == [False, True]


CALL_TIMEOUT = Exception(SimpleNamespace(full_code="DPY-4024"))


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (Exception("42000", "[42000] Lock request time out period exceeded. (1222) (SQLExecDirectW)"), Blocked),
        (Exception("HY000", "[HY000] Timeout. (1222) (SQLExecute); [01000] It has been terminated. (3621)"), Blocked),
        (Exception(1222, b"Lock request time out period exceeded."), Blocked),
        (Exception("23000", "[23000] The duplicate key value is (1222). (2627) (SQLExecDirectW)"), RefusedRow),
        (Exception("42000", "[42000] Truncated value: '(1222) (SQLx)'. (2628) (SQLExecDirectW)"), Refused),
        (CALL_TIMEOUT, Blocked),
    ],
)
def test_a_drivers_error_has_its_kind(url, error, kind):
    with closing(Link(url)) as link, pytest.raises(TailraceError) as raised, link.writing(rows=True):
        raise sa.exc.DatabaseError("", (), error)
    assert raised.type is kind


def test_a_commit_that_times_out_has_an_unknown_outcome(url, monkeypatch):
    def commit(_):
        raise sa.exc.DatabaseError("", (), CALL_TIMEOUT)

    with closing(Link(url)) as link, pytest.raises(Unavailable, match="120 s"):
        monkeypatch.setattr(sa.Connection, "commit", commit)
        link.commit()
