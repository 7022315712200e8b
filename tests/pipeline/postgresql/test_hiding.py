"""Schema changes that bring hidden values under a name that no rule covers."""

import pytest

from support.postgresql import Scratch
from support.topics import published
from tailrace_control.local.postgresql import AS_SOURCE, PostgreSQLServer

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


@pytest.fixture(params=["14", "18"])
def versioned_source(request, tmp_path):
    with PostgreSQLServer(tmp_path / "source", request.param, AS_SOURCE) as server:
        yield Scratch(server)


@pytest.mark.parametrize("triggers", [True, False])
def test_rows_that_follow_a_rename_of_their_schema_are_hidden(versioned_source, deploy, target, triggers):
    source = versioned_source
    source.run("CREATE SCHEMA app_draft", f"CREATE TABLE app_draft.users {COLUMNS}")
    rules = {"app_final.users": MASK | {"future": True}}
    deployment = deploy(source, tables=["app_*.*"], url=source.user()[1], rules=rules)
    deployment.set_up(triggers=triggers).start().catch_up()
    source.run("INSERT INTO app_draft.users VALUES (1, '', '')")
    deployment.catch_up()
    source.run(
        "INSERT INTO app_draft.users VALUES (2, '', ''); ALTER SCHEMA app_draft RENAME TO app_final;"
        " INSERT INTO app_final.users VALUES (3, '', 'SECRET')"
    )
    deployment.catch_up()
    assert target.run("SELECT email FROM app_final.users") == [("***",)] * 3
    assert b"SECRET" not in published(deployment, "app_draft") + published(deployment, "app_final")
