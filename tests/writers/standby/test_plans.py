"""What `promote` plans for PostgreSQL, and what it refuses to translate."""

from dataclasses import replace

import pytest

from support.translation import COLUMNS, NAME, plan
from tailrace.model import objects
from tailrace.model.objects import SourceObject
from tailrace.model.table import Column, Index, IndexPart, TableName
from tailrace_writers.standby.catalog import StoredCheck, StoredIndex, StoredTable
from tailrace_writers.standby.sql_text import SQLText
from tailrace_writers.targets.postgresql.standby.catalog import Server

ADOPTED = "tailrace:1 owner=a/b pipeline=c table=1 copy=1 seq=1 adopted"
CI = '"shop"."_tailrace_ai_ci"'


def check(condition):
    return SourceObject(objects.CHECK, *NAME, "c", condition)


def view(query):
    return SourceObject(objects.VIEW, "shop", "", "v", query)


def statements(found, kind):
    return [change.statements for change in found.changes if change.subject.kind == kind]


@pytest.mark.parametrize(
    ("mysql", "postgresql"),
    [
        ("`price`>=0", '("price" >= 0)'),
        ("`flag` in(0,1)", '("flag"::integer IN (0, 1))'),
        ("`flag` or `n`", '("flag" OR ("n" <> 0))'),
        ("`n`/2>1", '(("n"::numeric / 2) > 1)'),
        ("`n`*`n`>1", '(("n"::bigint * "n") > 1)'),
        ("`name`<>_utf8mb4 ''", """("name" <> '')"""),
        ("`name`='it''s'", f"""((lower("name") COLLATE {CI}) = (lower('it''s') COLLATE {CI}))"""),
        ("`old`='a'", """(lower(rtrim("old")) = lower(rtrim('a')))"""),
        ("`code`='a\\\\b'", """("code" = 'a\\b')"""),
        ("`name` like '%@%'", """("name" LIKE '%@%')"""),
        ("`at`>'2020-01-01'", """(("at" AT TIME ZONE 'UTC') > '2020-01-01'::date)"""),
        ("`uid` is not null", '(NOT ("uid" IS NULL))'),
    ],
)
def test_a_check_keeps_its_meaning(mysql, postgresql):
    (made,) = statements(plan(check(mysql)), objects.CHECK)
    assert made.during == [f'ALTER TABLE "shop"."t" ADD CONSTRAINT "c" CHECK ({postgresql}) NOT VALID']
    assert made.after == ['ALTER TABLE "shop"."t" VALIDATE CONSTRAINT "c"']


@pytest.mark.parametrize(
    ("mysql", "reason"),
    [
        ("crc32(`name`)>0", "CRC32"),
        ("`name`>1", "text as a number"),
        ("`role`>'a'", "a value with an order"),
        ("`old`<'m'", "orders text by utf8mb4_general_ci"),
        ("`name`=`old`", "mixes the collations"),
        ("length(`uid`)=32", "type differs in the target"),
        ("`at`>'0000-00-00'", "cannot hold"),
        ("regexp_like(`name`,'\\\\bx')", "regular expression"),
        ("regexp_like(`name`,'x','c')", "REGEXP_LIKE"),
        ("substr(`name`,-1)='x'", "not a constant"),
        ("trim(both 'x' from `name`)=''", "arguments"),
        ("`n`&1", "BitwiseAnd"),
        ("`gone`>0", "no longer has"),
        ("`n` >", "cannot parse"),
        ("", "only its name"),
    ],
)
def test_what_could_mean_something_else_is_a_missing_guard(mysql, reason):
    found = plan(check(mysql))
    (gap,) = found.gaps
    assert reason in gap.reason and gap.subject.guard and gap.draft and not statements(found, objects.CHECK)


def test_an_older_server_or_one_without_icu():
    (gap,) = plan(check("`name` like 'a%'"), server=Server(17, icu=True, knows_case=True)).gaps
    assert "takes PostgreSQL 18" in gap.reason
    (made,) = statements(plan(check("`name`='a'"), server=Server(18, icu=False, knows_case=True)), objects.CHECK)
    assert """lower("name") = lower('a')""" in made.during[0] and not made.before


def test_nothing_about_a_hidden_column_is_in_the_plan():
    columns = tuple(Column(id, name, type) for id, (name, (type, _)) in enumerate(COLUMNS.items(), 1))
    columns = tuple(replace(c, default="hunter2") if c.name == "name" else c for c in columns)
    trigger = SourceObject(objects.TRIGGER, *NAME, "g", "CREATE TRIGGER g BEFORE INSERT ON t SET NEW.name = 'hunter2'")
    query = view("select crc32(1) AS `a` from `shop`.`t` where `shop`.`t`.`name` = 'hunter2'")
    found = plan(check("crc32(`n`) or `name`<>'hunter2'"), trigger, query, hidden=["name"], columns=columns)
    assert len(found.gaps) == 4 and "hunter2" not in repr(found)


@pytest.mark.parametrize(
    ("name", "default", "sql"),
    [("flag", "1", "TRUE"), ("at", "2020-01-02 03:04:05", "'2020-01-02 03:04:05+00'"), ("name", "it's", "'it''s'")],
)
def test_a_default_takes_the_type_that_the_target_has(name, default, sql):
    (made,) = statements(plan(columns=(Column(1, name, COLUMNS[name][0], default=default),)), "default of")
    assert made.during == [f'ALTER TABLE "shop"."t" ALTER "{name}" SET DEFAULT {sql}']


def test_only_the_second_index_is_built_and_an_interrupted_build_is_dropped_first():
    index = Index("one_name", (IndexPart(4),), "unique")
    ours = StoredIndex("_tailrace_one_name_a_b", ("name",), unique=True, descending=(False,), reads=frozenset({"name"}))
    stored = StoredTable(indexes={ours.name: ours})
    found = plan(indexes=(index,), stored=stored)
    ((first,), (second,)) = statements(found, "unique key"), statements(found, "case-insensitive uniqueness of")
    assert not first.before and f'"one_name" UNIQUE USING INDEX "{ours.name}"' in first.during[0]
    early = second.before[-1].split()[4]
    for valid, steps in ((False, ["CREATE COLLATION", "DROP INDEX", "CREATE UNIQUE"]), (True, ["CREATE COLLATION"])):
        stored.indexes[early] = StoredIndex(early, ("",), unique=True, valid=valid)
        (again,) = statements(plan(indexes=(index,), stored=stored), "case-insensitive uniqueness of")
        assert [" ".join(sql.split()[:2]) for sql in again.before] == steps
    assert statements(plan(stored=stored), "removal of the index")


@pytest.mark.parametrize(
    ("source", "own", "found"),
    [
        ("`n`>=0", "(n >= 0)", True),
        ("`price` between 1 and 9.0", "((price >= (1)::numeric) AND (price <= (9)::numeric))", True),
        ("`name` in(_utf8mb4 'a')", "((name)::text = 'a'::text)", True),
        ("`flag` in(0,1)", "(n >= 0)", True),
        ("json_valid(`doc`)", "(n >= 0)", True),
        ("`n`>0", "(n >= 0)", False),
        ("`n`>=0", "(price >= (0)::numeric)", False),
    ],
)
def test_an_adopted_table_has_a_check_under_any_name(source, own, found):
    result = plan(check(source), stored=StoredTable(ADOPTED, checks={"own": StoredCheck("own", own)}))
    assert ([gap.subject.kind for gap in result.gaps if gap.subject.kind != "labels of"] == []) is found
    assert result.changes == []


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("select `shop`.`u`.`a` AS `a` from `shop`.`u`", "shop.u, which is not in the target"),
        ("select group_concat(`shop`.`t`.`n`) AS `a` from `shop`.`t`", "GROUP_CONCAT"),
        ("select `t`.`name` AS `a` from `shop`.`t` union select 'a' AS `a`", "UNION"),
        ("select `t`.`n` AS `n` from `shop`.`t` group by `t`.`n` with rollup", "no exact translation"),
        ("select `t`.`n` AS `n` from `shop`.`t` order by `t`.`old` limit 1", "orders text"),
    ],
)
def test_a_view_that_could_differ_is_listed(query, reason):
    (gap,) = plan(view(query)).gaps
    assert reason in gap.reason and not gap.subject.guard


def test_names_are_replaced_and_strings_are_not():
    text = SQLText("select `s`.`t`.`a`, 's.t' /* s.t */ from s.t where a(a)", "mysql")
    assert text.with_tables({TableName("s", "t"): TableName("x", "y`")}) == (
        "select `x`.`y```.`a`, 's.t' /* s.t */ from `x`.`y``` where a(a)"
    )
    assert SQLText("""a("a", 'a')::a""", "postgres").with_columns(str.upper) == "a(A, 'a')::a"
