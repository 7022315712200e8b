"""Plays the cases of tests/cases/postgresql through one pipeline, each in a schema of its own."""

import subprocess
from pathlib import Path

import pytest

from support.postgresql import Scratch, differences
from tailrace_control.local.postgresql import AS_SOURCE, PostgreSQLServer

CASES = {path.stem: path.read_text() for path in sorted(Path(__file__).parents[2].glob("cases/postgresql/*.sql"))}
IN_PLACE = ["added-columns", "columns-in-place", "forged-record", "large-values", "maintenance", "odd-keys", "types"]
IN_PLACE_BY_TRIGGERS = ["added-partition", "ddl-in-transaction", "not-null"]


def schema_of(case):
    return "case_" + case.replace("-", "_")


def play(source, case, part):
    before, during = CASES[case].split("-- during\n")
    script = f"CREATE SCHEMA {schema_of(case)};\n{before}" if part == "before" else during
    argv = [source.server.bin / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-o", "/dev/null", source.url]
    done = subprocess.run(argv, input=f"SET search_path = {schema_of(case)};\n{script}", text=True, capture_output=True)
    assert done.returncode == 0, f"{case}: {done.stderr}"


def check(deployment, cases, in_place):
    deployment.catch_up()
    source, target = deployment.source, deployment.target
    assert {case: lines for case in cases if (lines := differences(source, target, schema_of(case)))} == {}
    tables = deployment.status().targets["copy"].tables
    copied = {name for name, table in tables.items() if table.copies > 1}
    assert {name for name in copied if name.partition(".")[0] in map(schema_of, in_place)} == set()
    verified = deployment.command("verify")
    assert verified.returncode == 0, verified.stdout + verified.stderr


def run(deployment, *, triggers=True, stopped=False):
    source = deployment.source
    unfit = ["This takes the event triggers."] * (not triggers)
    unfit += ["This takes PostgreSQL 18."] * (int(source.server.version) < 18)
    cases = [case for case, text in CASES.items() if not any(words in text for words in unfit)]
    for case in cases:
        play(source, case, "before")
    if deployment.settings["source"]["url"] != source.url:
        deployment.set_up(triggers=triggers)
    deployment.start().catch_up()
    if stopped:
        deployment.kill("capture")
    for case in cases:
        play(source, case, "during")
    check(deployment.start(), cases, IN_PLACE + IN_PLACE_BY_TRIGGERS * triggers)


def test_the_cases_end_equal(deploy):
    run(deploy(tables=["case_*.*"]))


@pytest.mark.parametrize(
    ("triggers", "stopped"),
    [
        (False, True),
        pytest.param(False, False, marks=pytest.mark.slow),
        pytest.param(True, True, marks=pytest.mark.slow),
    ],
)
def test_the_cases_end_equal_for_a_user_who_is_no_superuser(deploy, source, triggers, stopped):
    """While capture is stopped, the catalog gets far ahead of the stream."""
    _, url = source.user()
    run(deploy(tables=["case_*.*"], url=url), triggers=triggers, stopped=stopped)


@pytest.mark.slow
@pytest.mark.parametrize("triggers", [True, False])
def test_the_cases_end_equal_from_the_oldest_version(deploy, tmp_path, triggers):
    with PostgreSQLServer(tmp_path / "old", "14", AS_SOURCE) as server:
        source = Scratch(server)
        deployment = deploy(source, tables=["case_*.*"], url=source.user()[1])
        run(deployment, triggers=triggers)
        deployment.kill()
