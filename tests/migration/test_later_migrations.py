"""Django's migrations find the constraints and indexes of a Wagtail site whose tables Tailrace has made."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from support.databases import MySQL
from support.postgresql import Scratch
from tailrace_control.conformance.rig import Rig

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]


def test_every_constraint_can_be_removed(tmp_path, source_server, postgres_server, kafka_server, redis_server):
    folder = shutil.copytree(Path(__file__).parent / "site", tmp_path / "site")

    def python(url, *arguments):
        own = {"DATABASE_URL": url, "DJANGO_SETTINGS_MODULE": "settings", "PYTHONPATH": str(folder)}
        done = subprocess.run(
            [sys.executable, *arguments], capture_output=True, text=True, cwd=folder, env=os.environ | own
        )
        assert done.returncode == 0, done.stderr[-4000:]
        return done.stdout

    with ExitStack() as stack:
        mysql, postgres, schema = MySQL(source_server), Scratch(postgres_server), f"s{secrets.token_hex(4)}"
        stack.enter_context(closing(mysql.connection))
        stack.enter_context(closing(postgres.connection))
        mysql.run(f"CREATE DATABASE {schema} CHARACTER SET utf8mb4")
        for command in (["makemigrations", "shop"], ["migrate"]):
            python(f"{mysql.url}/{schema}", "-m", "django", *command)
        rules = {f"{schema}.*": {"rename": "public.*"}} | json.loads(python(f"{mysql.url}/{schema}", "print_types.py"))
        rig = Rig(
            tmp_path,
            source={"url": mysql.url, "tables": [f"{schema}.*"]},
            targets={"new": {"url": postgres.url, "rules": rules}},
            kafka=kafka_server.address,
            redis=redis_server.url,
        )
        stack.callback(rig.kill)
        rig.start().catch_up(300)
        done = rig.command("promote", "new", "--yes")
        print(done.stdout)
        assert done.returncode == 0, done.stderr

        ours = "SELECT tablename FROM pg_indexes WHERE schemaname = 'public' AND starts_with(indexname, '_tailrace')"
        seconds = postgres.run(f"{ours} AND starts_with(indexname, '_tailrace_unique_')")
        assert len(postgres.run(ours)) == len(seconds) > 5
        python(postgres.url, "undo_everything.py")
        assert {table for (table,) in postgres.run(ours)} == {"django_session", "wagtailsearch_indexentry"}
