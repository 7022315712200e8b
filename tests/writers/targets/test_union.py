"""The definition that shards share."""

from dataclasses import replace

import pytest

from support.tables import BIGINT, INT, VARCHAR, index, table_of, text
from tailrace.model.table import Kind, Table, Type
from tailrace.shaping.definition import with_origin
from tailrace_capture.sources.postgresql.catalog.types import type_of
from tailrace_writers.schema.shards.union import Conflict, alike, assignments, conflict, union


def shard(*indexes, **columns: Type) -> Table:
    return with_origin(table_of({"id": INT, **columns}, (1,), *indexes), "s.t")


def merged(*shards: Table) -> Table:
    return union([alike(each) for each in shards], alike(shards[0]))


@pytest.mark.parametrize(
    ("one", "other", "both"),
    [
        (INT, replace(INT, unsigned=True), BIGINT),
        (Type(Kind.DECIMAL, 5, 4), Type(Kind.DECIMAL, 5, 0), Type(Kind.DECIMAL, 9, 4)),
        (text(collation="latin1_swedish_ci"), VARCHAR, VARCHAR),
        (text(Kind.ENUM, 0, labels=("a",)), *[text(Kind.ENUM, 0, labels=("a", "b"))] * 2),
    ],
)
def test_a_column_holds_the_values_of_every_shard(one: Type, other: Type, both: Type) -> None:
    assert merged(shard(v=one), shard(v=other)).columns[1].type == both


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (INT, VARCHAR),
        (BIGINT, replace(BIGINT, unsigned=True)),
        (VARCHAR, text(collation="utf8mb4_bin")),
        (text(Kind.ENUM, 0, labels=("a",)), text(Kind.ENUM, 0, labels=("b",))),
    ],
)
def test_types_that_cannot_share_an_indexed_column(one: Type, other: Type) -> None:
    assert "column v" in conflict(*(alike(shard(index("v", 2), v=type)) for type in (one, other)))


def test_an_index_is_unique_only_if_it_is_so_in_every_shard() -> None:
    unique = shard(index("v", 2, kind="unique"), v=INT)
    assert [each.kind for each in merged(unique, shard(v=INT)).indexes] == ["primary", "plain"]
    assert [each.kind for each in merged(unique, unique).indexes] == ["primary", "unique"]


def test_renamed_columns_are_read_before_they_are_set() -> None:
    steps = assignments(shard(a=INT, b=INT), shard(b=INT, c=INT))
    assert [(to.name, source and source.name) for to, source in steps] == [("c", "b"), ("b", "a"), ("a", None)]
    with pytest.raises(Conflict):
        assignments(shard(a=INT, b=INT), shard(b=INT, a=INT))


@pytest.mark.parametrize(
    ("one", "other", "both"),
    [
        ("integer", "bigint", "bigint"),
        ("numeric(5,4)", "numeric(5,0)", "numeric(9,4)"),
        ("character varying(5)", "text", "text"),
        ("jsonb", "text", None),
        ("character(3)", "character(5)", None),
    ],
)
def test_postgresql_types_merge_only_where_no_value_would_be_parsed_or_padded(one, other, both):
    shards = shard(v=type_of(one)), shard(v=type_of(other))
    if both:
        assert merged(*shards).find("v").type.native == both
    else:
        with pytest.raises(Conflict):
            merged(*shards)
