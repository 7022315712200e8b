"""The Iceberg writer beside other engines: Spark and ClickHouse read its tables, and Spark maintains them too."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from support import iceberg
from support.iceberg import NAME, Driver
from support.tables import BIGINT, INT, VARCHAR, table_of
from tailrace_writers.api import Column, Kind, TableName, Type
from tailrace_writers.targets.iceberg import expiry

TABLE = table_of({"id": INT, "v": VARCHAR})
FORGETFUL = {expiry.AGE: 0, expiry.FEWEST: 1}


@pytest.mark.smoke
def test_clickhouse_reads_position_deletes(tmp_path):
    lake = Driver(f"iceberg://{tmp_path}", TABLE).create(partition_by=["v"])
    lake.commit((id, "a") for id in range(9))
    lake.commit([(1, "b")], [2])
    found = sorted((row["id"], row["v"].decode()) for row in iceberg.read(tmp_path, NAME))
    assert found == [(0, "a"), (1, "b"), *((id, "a") for id in range(3, 9))]
    assert iceberg.read(tmp_path, NAME, "count() AS n") == [{"n": 8}]


@pytest.mark.slow
class TestBesideSpark:
    @pytest.fixture(scope="class")
    @classmethod
    def spark(cls, tmp_path_factory):
        cls.folder = tmp_path_factory.mktemp("lake")
        with iceberg.rest_catalog(cls.folder) as port, iceberg.spark(port) as session:
            cls.url = f"iceberg://127.0.0.1:{port}"
            yield session

    def assert_rows(self, spark, lake, rows):
        assert sorted(map(tuple, spark.sql(f"SELECT * FROM lake.{lake.name}").collect())) == sorted(rows)
        found = [
            tuple(v.decode() if isinstance(v, bytes) else v for v in row.values())
            for row in iceberg.read(self.folder, lake.name)
        ]
        assert sorted(found) == sorted(rows) == lake.rows()

    @pytest.mark.parametrize("partition_by", [[], ["v", "bucket(2, id)"]])
    def test_both_compact_and_expire(self, spark, partition_by):
        name = TableName("shop", f"kept{len(partition_by)}")
        lake, model = Driver(self.url, TABLE, name, properties=FORGETFUL).create(partition_by=partition_by), {}
        procedures = {
            3: "rewrite_data_files(table => '{}', options => map('rewrite-all', 'true'))",
            5: "rewrite_position_delete_files(table => '{}', options => map('rewrite-all', 'true'))",
            6: "expire_snapshots(table => '{}', older_than => TIMESTAMP '2999-01-01')",
            7: "rewrite_manifests('{}')",
        }
        for turn in range(22):
            upserts = dict.fromkeys([*range(turn * 20, turn * 20 + 20), turn * 2], "ab"[turn % 2])
            lake.write(upserts.items(), deletes := [turn * 2 - 1])
            model = {id: v for id, v in model.items() if id not in deletes} | upserts
            if turn in procedures:  # between the writer's reading of the table and its commit
                spark.sql(f"CALL lake.system.{procedures[turn].format(name)}").collect()
            lake.flush()
            if turn in (3, 7, 21):
                self.assert_rows(spark, lake, list(model.items()))
        assert len(lake.stored.snapshots()) <= 12
        assert spark.sql(f"SELECT v FROM lake.{name} WHERE id = 42").collect()[0].v == model[42]

    def test_alters_and_a_swap(self, spark):
        lake = Driver(
            self.url, table_of({"id": INT, "a": VARCHAR, "gone": INT}), TableName("shop", "altered"), compact=False
        )
        lake.create(partition_by=["a"]).commit([(1, "a", 0), (2, "b", 0)])
        id, a, _ = lake.table.columns
        columns = (replace(id, type=BIGINT), replace(a, name="b"), Column(4, "gone", INT))
        assert lake.alter(replace(lake.table, columns=columns))
        self.assert_rows(spark, lake, [(1, "a", None), (2, "b", None)])
        lake.commit([(2, "c", 1)])
        assert lake.alter(replace(lake.table, columns=(*columns, Column(5, "n", INT, fill="7"))))
        self.assert_rows(spark, lake, [(1, "a", None, 7), (2, "c", 1, 7)])
        shadow = Driver(self.url, table_of({"k": VARCHAR, "a": INT}), TableName("shop", "_tailrace_new"))
        shadow.create(partition_by=["a"]).commit([("x", 1), ("y", 2)])
        lake.writer.swap(shadow.name, lake.name)
        lake.table = shadow.table
        lake.commit([("x", 3)])
        self.assert_rows(spark, lake, [("x", 3), ("y", 2)])
        shadow.table = table_of({"k": VARCHAR, "a": VARCHAR})  # the partition's column gets another type
        shadow.create(partition_by=["a"]).commit([("x", "text")])
        lake.writer.swap(shadow.name, lake.name)
        lake.table = shadow.table
        self.assert_rows(spark, lake, [("x", "text")])
        lake.writer.truncate(lake.name)
        self.assert_rows(spark, lake, [])

    def test_a_column_may_take_the_name_of_what_a_table_is_or_was_partitioned_by(self, spark):
        lake = Driver(self.url, table_of({"id": INT, "a": INT}), TableName("shop", "reused"))
        lake.create(partition_by=["a", "bucket(2, id)"]).commit([(1, 1)])
        id, a = lake.table.columns
        columns = (id, replace(a, name="b"), Column(3, "a", INT), Column(4, "id_bucket", INT))
        assert lake.alter(replace(lake.table, columns=columns))
        self.assert_rows(spark, lake, [(1, 1, None, None)])
        shadow = Driver(self.url, table_of({"id": INT, "b": VARCHAR}), TableName("shop", "_tailrace_reused"))
        for partition_by in (["b"], []):
            shadow.create(partition_by=partition_by).commit([(1, "x"), (2, "y")])
            lake.writer.swap(shadow.name, lake.name)
            lake.table = shadow.table
            lake.commit([(1, "z")])
            self.assert_rows(spark, lake, [(1, "z"), (2, "y")])
        assert lake.alter(replace(lake.table, columns=(id, Column(5, "b", INT))))
        lake.commit([(1, 5)])
        self.assert_rows(spark, lake, [(1, 5), (2, None)])

    def test_the_ends_of_each_range(self, spark):
        values = {
            "u": (Type(Kind.INTEGER, 8, unsigned=True), 2**64 - 1, "18446744073709551615"),
            "d": (Type(Kind.DECIMAL, 9, 2), Decimal("-9999999.99"), "-9999999.99"),
            "wide": (Type(Kind.DECIMAL, 65, 30), Decimal("1e-30"), f"{Decimal('1e-30'):f}"),
            "day": (Type(Kind.DATE), date.min, "0001-01-01"),
            "at": (Type(Kind.DATETIME, scale=6), datetime.max, "9999-12-31 23:59:59.999999"),
            "ts": (Type(Kind.TIMESTAMP), datetime(2038, 1, 19, tzinfo=UTC), "2038-01-19 00:00:00"),
            "span": (Type(Kind.TIME), timedelta(hours=-838), "-3016800000000"),
            "f": (Type(Kind.DOUBLE), float("nan"), "NaN"),
            "é.x": (VARCHAR, "é" * 99, "é" * 99),
        }
        table = table_of({"id": INT} | {name: type for name, (type, *_) in values.items()})
        lake = Driver(self.url, table, TableName("shop", "ranges")).create(
            partition_by=["month(day)", "day(at)", "hour(ts)", "d"]
        )
        lake.commit([(1, *(value for _, value, _ in values.values()))])
        texts = ", ".join(f"CAST(`{name}` AS STRING)" for name in values)
        where = "u > 1 AND d < 0 AND day = DATE '0001-01-01' AND at > '9999-12-31' AND ts = '2038-01-19' AND f > 1"
        (found,) = spark.sql(f"SELECT {texts} FROM lake.shop.ranges WHERE {where} AND `é.x` = '{'é' * 99}'").collect()
        assert list(found) == [text for *_, text in values.values()]
