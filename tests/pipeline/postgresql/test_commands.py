"""The commands and the rules, from a PostgreSQL source."""

import subprocess

import pytest

from support.deployment import TAILRACE
from support.postgresql import Scratch
from support.scrubbing import EAGER
from support.waiting import eventually

LEFT_BEHIND = (
    "SELECT slot_name::text FROM pg_replication_slots WHERE database = current_database()"
    " UNION ALL SELECT pubname FROM pg_publication UNION ALL SELECT evtname FROM pg_event_trigger"
    " UNION ALL SELECT nspname FROM pg_namespace WHERE starts_with(nspname, '_tailrace')"
)


def succeeds(deployment, *arguments):
    done = deployment.command(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_user_who_is_no_superuser_gets_a_script_and_can_destroy_all_that_it_made(deploy, source, target, tmp_path):
    source.run('CREATE TABLE "It\'s" (id serial PRIMARY KEY); INSERT INTO "It\'s" DEFAULT VALUES')
    _, url = source.user()
    argv = [*TAILRACE, "init", url, target.url, "-o", tmp_path / "drafted.yaml"]
    done = subprocess.run(argv, capture_output=True, text=True)
    drafted = done.stdout
    assert done.returncode == 1 and "tailrace check" in drafted.splitlines()[-1] and "tailrace run" not in drafted
    assert all(
        words in drafted for words in ("lacks REPLICATION", "CREATE PUBLICATION", "rds_replication", "Cloud SQL")
    )
    assert '"public.*"' in (tmp_path / "drafted.yaml").read_text()

    deployment = deploy(url=url)
    assert deployment.command("check").returncode == 1
    assert "is ready" in succeeds(deployment.set_up(), "check")
    deployment.start().catch_up()
    source.run(
        "CREATE TABLE later AS SELECT 1 AS id", "ALTER TABLE later ADD PRIMARY KEY (id)", "UPDATE later SET id = 2"
    )
    deployment.assert_equal()
    for child in deployment.children.values():
        child.stop()
    assert "the slot tailrace_" in succeeds(deployment, "destroy", "--yes")
    assert source.run(LEFT_BEHIND) == []


@pytest.mark.slow
def test_an_owner_needs_no_script_and_the_table_of_another_is_held_with_a_remedy(deploy, source):
    (user, url), (other, _) = source.user("REPLICATION"), source.user()
    source.run(f"ALTER DATABASE {source.name} OWNER TO {user}", "CREATE TABLE t (id int PRIMARY KEY)")
    source.run(f"ALTER TABLE t OWNER TO {user}")
    deployment = deploy(url=url)
    assert "no event triggers" in succeeds(deployment, "check")
    deployment.start().catch_up()
    source.run(f"CREATE TABLE theirs AS SELECT 1 AS id; ALTER TABLE theirs OWNER TO {other}")
    source.run(deployment.await_state("public.theirs", "held").remedy)
    eventually(lambda: "only its owner" in deployment.table("public.theirs").cause)
    source.run(deployment.table("public.theirs").remedy.partition(";")[0])
    deployment.await_state("public.theirs", "live")
    deployment.assert_equal()


@pytest.mark.slow
def test_destroy_removes_nothing_while_the_source_cannot_be_reached(deploy):
    deployment = deploy(url="postgresql://nobody@127.0.0.1:1/none")
    refused = deployment.command("destroy", "--yes")
    assert refused.returncode and "--leave-source" in refused.stderr
    assert "is destroyed" in succeeds(deployment, "destroy", "--yes", "--leave-source")


@pytest.mark.slow
def test_rules_filter_and_mask_rows_whose_large_values_are_not_logged(deploy, source, target):
    source.run(
        "CREATE TABLE t (id int PRIMARY KEY, shown boolean, email text, secret uuid, n numeric(6,3), body text)",
        "ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
        "INSERT INTO t SELECT g, g < 3, 'a@b', gen_random_uuid(), 1.2345, repeat(g::text, 9000)"
        " FROM generate_series(1, 4) g",
    )
    rule = {"where": "shown = TRUE", "mask": {"email": "sha256"}, "columns": ["*", "!secret"], "round": {"n": 1}}
    deployment = deploy(rules={"public.t": rule}).start().catch_up()
    source.run("UPDATE t SET shown = NOT shown WHERE id IN (2, 3)", "UPDATE t SET id = 10, n = 'NaN' WHERE id = 1")
    deployment.catch_up()
    shown = "SELECT id, {}, {}::text, body FROM t {} ORDER BY id"
    wanted = source.run(shown.format("encode(sha256(email::bytea), 'hex')", "round(n, 1)", "WHERE shown"))
    assert target.run(shown.format("email", "n", "")) == wanted
    succeeds(deployment, "verify")

    source.run("ALTER TABLE t RENAME secret TO exposed")
    assert "exposed" in deployment.await_state("public.t", "held").cause


@pytest.mark.slow
@pytest.mark.parametrize("start", ["now", "lsn"])
def test_start_skips_the_copy_of_tables_that_have_not_changed_since(deploy, source, target, start):
    for database in (source, target):
        database.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    source.run("INSERT INTO t VALUES (-1)", "CREATE TABLE altered (id int PRIMARY KEY); INSERT INTO altered VALUES (1)")
    deployment = deploy(start="now", others={"copy": {"url": target.url, "on_existing": "adopt"}})
    if start == "lsn":
        deployment.settings["source"]["start"] = "0/1"
        deployment.save()
        assert "only a slot keeps the log" in deployment.command("check").stdout
        deployment.set_up()
        slot = f"pg_create_logical_replication_slot('tailrace_{deployment.name}', 'pgoutput')"
        deployment.settings["source"]["start"] = source.value(f"SELECT lsn::text FROM {slot}")
        deployment.save()
        source.run("INSERT INTO t VALUES (2)", "ALTER TABLE altered ALTER id TYPE int USING id + 1")
    deployment.start().catch_up()
    source.run("INSERT INTO t VALUES (3)")
    deployment.catch_up()
    assert target.run("SELECT id FROM t ORDER BY id") == ([(1,), (2,), (3,)] if start == "lsn" else [(1,), (3,)])
    assert target.run("SELECT id FROM altered") == ([(2,)] if start == "lsn" else [])


@pytest.mark.slow
def test_the_scrub_repairs_a_target_and_outlives_a_lost_connection(deploy, source, target):
    source.run(
        "CREATE TABLE t (id uuid PRIMARY KEY, v json)",
        "INSERT INTO t SELECT gen_random_uuid(), '1' FROM generate_series(1, 50)",
    )
    deployment = deploy(scrub=EAGER).start().catch_up()
    source.run(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        " WHERE starts_with(application_name, 'tailrace') AND datname = current_database()"
    )
    target.run(
        "UPDATE t SET v = ' 1' WHERE id = (SELECT id FROM t LIMIT 1)", "INSERT INTO t VALUES (gen_random_uuid())"
    )
    eventually(lambda: source.contents() == target.contents())
    assert deployment.copies("public.t") == 1


@pytest.mark.slow
def test_a_row_is_traced_a_letter_retried_and_a_target_replayed_to_a_position(deploy, source, target):
    source.run(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
        "INSERT INTO t VALUES (1, 0, repeat('x', 9000))",
    )
    deployment = deploy(others={"copy": {"url": target.url, "on_error": "dead-letter"}}).start().catch_up()
    target.run("ALTER TABLE t ADD CONSTRAINT small CHECK (n < 5)")
    source.run("UPDATE t SET n = 7")
    deployment.await_state("public.t", "incomplete")
    source.run("UPDATE t SET n = 8")
    deployment.wait()
    target.run("ALTER TABLE t DROP CONSTRAINT small")
    succeeds(deployment, "dead-letters", "retry")
    deployment.await_state("public.t", "live")
    deployment.assert_equal()

    then, position = source.contents(), source.value("SELECT pg_current_wal_lsn()::text")
    source.run("UPDATE t SET n = 9, id = 2")
    deployment.assert_equal()
    assert succeeds(deployment, "trace", "public.t", "1").count("update") == 2
    succeeds(deployment, "replay", "copy", "--until", position, "--yes")
    assert target.contents() == then


@pytest.mark.slow
def test_promote_sets_each_sequence_and_restores_foreign_keys_with_their_actions(deploy, source, target):
    source.run(
        "CREATE TABLE parent (id serial PRIMARY KEY,"
        " ticket bigint GENERATED ALWAYS AS IDENTITY (START 500), code text UNIQUE)",
        "CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE)",
        "INSERT INTO parent (code) VALUES ('a'); INSERT INTO child VALUES (1, 1)",
    )
    deployment = deploy().start().catch_up()
    source.run("SELECT setval('parent_id_seq', 70)")
    said = succeeds(deployment, "promote", "copy", "--yes")
    assert "copy is ready" in said and "WARNING" not in said
    assert target.run("INSERT INTO parent (code) VALUES ('b') RETURNING id, ticket") == [(71, 501)]
    assert target.run("DELETE FROM parent", "TABLE child") == []


@pytest.mark.slow
def test_destroy_says_what_is_left_in_a_source_that_the_file_no_longer_names(deploy, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY)")
    deployment = deploy().start().catch_up()
    for child in deployment.children.values():
        child.stop()
    deployment.settings["source"]["url"] = Scratch(source.server).url
    deployment.save()
    assert "drop these in the old one: the slot" in succeeds(deployment, "destroy", "--yes")
