"""Public samples of each format, from Apache Flink's and SeaTunnel's tests, reach the states that their notes give.

They are not in this repository: TAILRACE_FEEDS names their folder.
"""

import os
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("TAILRACE_FEEDS") or Path(__file__).parents[3] / "shared" / "feeds")

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not FOLDER.is_dir(), reason="the samples are not here")]

A = {101: 3.14, 102: 8.1, 103: 0.8, 104: 0.75, 105: 0.875, 106: 1, 107: 5.1, 108: 0.1, 109: 22.2, 110: 0.5}
B = {id: weight for id, weight in A.items() if id not in (102, 103)} | {101: 5.17}
C = {id: weight for id, weight in A.items() if id < 109} | {101: 4.56, 107: 7.88}


def run(fed, format, *files, rules=None):
    feed, deployment = fed(format, "*.*", rules=rules or {}, each={"on_existing": "replace"})
    for file in files:
        feed.send(*filter(None, (FOLDER / file).read_text().splitlines()))
    return deployment.start().catch_up().targets.values()


def weights(target, name):
    table = ".".join(map(target.quote, name.split(".")))
    return {int(id): round(float(weight), 4) for id, weight in target.run(f"SELECT id, weight FROM {table}")}


def test_goldengate(fed):
    for target in run(fed, "ogg", "seatunnel/ogg_data.txt", "seatunnel/ogg-data-filter-table.txt"):
        assert weights(target, "OGG.OGG_TEST") == weights(target, "OGG.TBL_TEST") == A


def test_canal(fed):
    files = "flink-connector-kafka/canal-data.txt", "seatunnel/canal_data.txt", "seatunnel/canal-data-filter-table.txt"
    for target in run(fed, "canal", *files):
        assert weights(target, "inventory.products2") == weights(target, "mydb.product") == B
        assert weights(target, "canal_hvygfc.products") == {id + 1000: weight for id, weight in C.items()}
        assert sorted(target.run("SELECT order_number FROM mydb.orders")) == [(10001,), (10003,), (10004,)]
        assert sorted(target.run("SELECT id FROM mydb.project")) == [(f"A{id}",) for id in range(101, 110)]


@pytest.mark.parametrize("file", ["flink-connector-kafka/maxwell-data.txt", "seatunnel/maxwell-data-filter-table.txt"])
def test_maxwell(fed, file):
    for target in run(fed, "maxwell", file, "seatunnel/maxwell_data.txt", rules={"*.product*": {"key": "id"}}):
        assert (weights(target, "test.product"), weights(target, "maxwell_eal7e6.products")) == (B, C)


def test_debezium(fed):
    files = "flink-connector-kafka/debezium-data-schema-exclude.txt", "seatunnel/debezium_data.txt"
    for target in run(fed, "debezium", *files):
        assert weights(target, "inventory.products") == A
        columns = "id, f_blob, f_numeric, f_date, f_datetime, f_time, f_enum, f_year"
        rows = target.run(f"SELECT {columns} FROM mysql_cdc.mysql_cdc_e2e_source_table ORDER BY id")
        moments = date(2022, 4, 27), datetime(2022, 4, 27, 14, 30), timedelta(hours=14, minutes=30)
        assert (len(rows), rows[0]) == (3, (1, b"hello", Decimal(123), *moments, "enum2", 2022))
