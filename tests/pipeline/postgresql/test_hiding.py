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


def test_rows_that_follow_an_unrecorded_rename_are_not_read_under_the_old_names(deploy, source, target):
    source.run(*(f"CREATE TABLE {name} {COLUMNS}" for name in ("shifted", "incoming", "users", "draft")))
    source.run(f"CREATE TABLE root {COLUMNS} PARTITION BY RANGE (id); CREATE TABLE leaf PARTITION OF root DEFAULT")
    rules = {"public.shifted": MASK, "public.users": MASK, "public.final*": MASK | {"future": True}}
    deployment = deploy(url=source.user()[1], rules=rules).set_up(triggers=False).start().catch_up()
    source.run(
        "ALTER TABLE shifted DROP note; ALTER TABLE shifted RENAME email TO note; ALTER TABLE shifted ADD email text;"
        " INSERT INTO shifted VALUES (1, 'SECRET')",
        "DROP TABLE users; ALTER TABLE incoming RENAME TO users; INSERT INTO users VALUES (1, '', 'SECRET')",
        "ALTER TABLE draft RENAME TO final; INSERT INTO final VALUES (1, '', 'SECRET')",
        "ALTER TABLE root RENAME TO final_root; INSERT INTO final_root VALUES (1, '', 'SECRET')",
    )
    deployment.await_state("public.shifted", "held")
    assert not deployment.wait().behind
    assert target.run("SELECT email FROM users UNION ALL SELECT email FROM final") == [("***",)] * 2
    assert b"SECRET" not in published(deployment, "public")
