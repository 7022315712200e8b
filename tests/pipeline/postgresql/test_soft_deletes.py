"""Soft deletes from PostgreSQL, whose deletes carry only the key."""

import pytest

from support.waiting import eventually

DELETED = "SELECT id, v, length(big) FROM t WHERE _tailrace_deleted_at IS NOT NULL ORDER BY id"


@pytest.mark.slow
def test_a_deleted_row_has_its_last_values(source, target, deploy):
    source.run(
        "CREATE TABLE t (id int PRIMARY KEY, v int[], big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL",
        "INSERT INTO t SELECT n, ARRAY[n], repeat('x', 9000) FROM generate_series(1, 5) n",
    )
    deployment = deploy(rules={"public.*": {"deletes": "soft", "synced_at": True}}).start().catch_up()
    source.run(
        "DELETE FROM t WHERE id = 1; UPDATE t SET v = '{7}' WHERE id = 2; UPDATE t SET id = 30 WHERE id = 3;"
        " INSERT INTO t VALUES (6, '{6}', 'brief'); DELETE FROM t WHERE id IN (2, 6)"
    )
    deployment.catch_up()
    rows = [(1, [1], 9000), (2, [7], 9000), (3, [3], 9000), (6, [6], 5)]
    assert target.run(DELETED) == rows
    source.run("UPDATE t SET id = 1 WHERE id = 4")
    assert deployment.command("recopy", "public.t").returncode == 0
    assert deployment.catch_up().command("verify").returncode == 0
    assert target.run(DELETED) == sorted([*rows[1:], (4, [4], 9000)])
    source.run("TRUNCATE t")
    eventually(lambda: len(target.run(DELETED)) == 7)
    assert deployment.catch_up().command("verify").returncode == 0 and "has drifted" not in deployment.log
