"""Building the indexes that a copy did without."""

from dataclasses import replace

from support.benches import Bench
from support.tables import INT, index, table_of
from tailrace.model.table import ForeignKey
from tailrace_writers.api.abilities import DefersIndexes

COLUMNS = {"id": INT, "a": INT, "b": INT, "code": INT}
PLAIN = index("by_a", 2), index("by_b", 3)
UNIQUE = index("by_code", 4, kind="unique")
TABLE = table_of(COLUMNS, (1,), UNIQUE, *PLAIN)


def test_only_plain_indexes_that_find_no_rows_can_wait() -> None:
    assert TABLE.deferrable_indexes == PLAIN
    assert table_of(COLUMNS, (), *PLAIN).deferrable_indexes == ()
    key = ForeignKey("up", (2,), TABLE.name, ("id",))
    assert replace(TABLE, foreign_keys=(key,)).deferrable_indexes == PLAIN
    assert replace(TABLE, foreign_keys=(replace(key, on_delete="cascade"),)).deferrable_indexes == ()
    counted = tuple(replace(column, auto_increment=column.name == "a") for column in TABLE.columns)
    assert replace(TABLE, columns=counted).deferrable_indexes == PLAIN[1:]


def test_a_build_can_be_repeated_and_spares_a_users_index_of_the_same_name(bench: Bench) -> None:
    bench.create(table_of(COLUMNS, (1,), UNIQUE), [(1, 2, 3, 4)])
    bench.sql("CREATE INDEX by_a ON {t} (code, b)")
    before = bench.indexes()
    for _ in range(2):
        bench.target.need(DefersIndexes).build_indexes(bench.name, TABLE, "built")
        assert before < bench.indexes()
        assert len(bench.indexes()) == len(before) + 2
        assert bench.target.stamp(bench.name) == "built"
