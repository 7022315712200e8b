"""A PostgreSQL source into `mode: history`."""

import pytest


@pytest.mark.slow
def test_a_history_leaves_out_unchanged_values_and_keeps_those_that_json_lacks(source, target, deploy):
    source.run(
        "CREATE TABLE t (id int PRIMARY KEY, f real, d numeric(5,2), day date, body text)",
        "ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
        "INSERT INTO t VALUES (1, 'NaN', 'NaN', '0044-03-15 BC', repeat('a', 9000))",
    )
    deployment = deploy(target=None, others={"audit": {"url": target.url, "mode": "history"}}, channels=1)
    deployment.start().catch_up()
    source.run("UPDATE t SET f = '-Infinity'", "UPDATE t SET id = 2", "UPDATE t SET body = NULL", "DELETE FROM t")
    deployment.catch_up()

    row = {"id": 1, "f": "-Infinity", "d": "NaN", "day": "0044-03-15 BC"}
    assert target.run("SELECT op, row_before, row_after FROM t WHERE row_key IS NOT NULL ORDER BY seq") == [
        ("copy", None, row | {"f": "NaN", "body": "a" * 9000}),
        ("update", None, row),
        ("update", {"id": 1}, row | {"id": 2}),
        ("update", None, row | {"id": 2, "body": None}),
        ("delete", {"id": 2}, None),
    ]
