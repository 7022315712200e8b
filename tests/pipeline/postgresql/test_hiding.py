"""Schema changes that bring hidden values under a name that no rule covers."""

import pytest

from support.topics import published

pytestmark = pytest.mark.slow

COLUMNS = "(id int PRIMARY KEY, note text, email text)"
MASK = {"mask": {"email": "redact"}}


def test_a_partition_that_moves_to_another_root_holds_that_root(deploy, source):
    source.run(
        f"CREATE TABLE orders {COLUMNS} PARTITION BY RANGE (id)",
        f"CREATE TABLE archive {COLUMNS} PARTITION BY RANGE (id)",
        "CREATE TABLE old PARTITION OF orders DEFAULT",
        "INSERT INTO orders VALUES (1, '', 'SECRET')",
    )
    deployment = deploy(rules={"public.orders": MASK}).start().catch_up()
    source.run("ALTER TABLE orders DETACH PARTITION old; ALTER TABLE archive ATTACH PARTITION old DEFAULT")
    assert "email" in deployment.await_state("public.archive", "held").cause
    assert b"SECRET" not in published(deployment, "public")
