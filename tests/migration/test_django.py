"""A Wagtail site moves from MySQL to PostgreSQL under load, is migrated further, and moves back."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import yaml

from support.databases import MySQL
from support.deployment import TAILRACE
from support.postgresql import Scratch
from support.waiting import eventually
from tailrace_control.conformance.rig import Rig

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]


class Site:
    """The application, on one database."""

    def __init__(self, folder, url):
        self._folder = folder
        own = {"DATABASE_URL": url, "DJANGO_SETTINGS_MODULE": "settings", "PYTHONPATH": str(folder)}
        self._options = {"cwd": folder, "env": os.environ | own, "text": True}

    def run(self, *arguments):
        done = subprocess.run([sys.executable, *arguments], capture_output=True, timeout=900, **self._options)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
        return done.stdout

    def manage(self, *arguments):
        return self.run("-m", "django", *arguments)

    def visitor(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return Visitor(subprocess.Popen([sys.executable, "visitor.py"], **pipes, **self._options))


class Visitor:
    """A process of the application, which is started but does not use its database until `start`."""

    def __init__(self, process):
        self.orders, self.times, self._process = [], [], process
        assert process.stdout.readline() == "ready\n"
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        for line in self._process.stdout:
            self.times.append(time.monotonic())
            self.orders.append(line.strip())

    def start(self):
        print(file=self._process.stdin, flush=True)
        return self.await_orders(1)

    def await_orders(self, more):
        wanted = len(self.orders) + more
        eventually(lambda: len(self.orders) >= wanted or self._process.poll() is not None, 120)
        assert self._process.poll() is None
        return self

    def stop(self):
        self._process.stdin.close()
        assert self._process.wait(120) == 0
        self._reader.join()

    def close(self):
        self._process.kill()


def succeed(rig, *command):
    done = rig.command(*command)
    assert done.returncode == 0, done.stdout + done.stderr + rig.log[-4000:]
    return done.stdout


def switch(rig, old, new, *arguments):
    """Promote as an operator does: stop the application when asked, and start it on the other database when told."""
    pipes, printed = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}, ""
    with subprocess.Popen([*TAILRACE, "promote", str(rig.file), *arguments], text=True, **pipes) as promote:
        while letter := promote.stdout.read(1):
            printed += letter
            if printed.endswith("[y/N]: "):
                if "Have they stopped?" in printed:
                    old.stop()
                print("y", file=promote.stdin, flush=True)
            elif printed.endswith("The application may start"):
                new.start()
    assert promote.returncode == 0, printed + rig.log[-4000:]
    print(printed, f"The application was down for {new.times[0] - old.times[-1]:.1f} s.")


@pytest.mark.parametrize("road", ["its own schema", "tables that Tailrace makes"])
def test_a_site_moves_and_comes_back(road, tmp_path, source_server, postgres_source_server, kafka_server, redis_server):
    with ExitStack() as stack:
        mysql, postgres, schema = MySQL(source_server), Scratch(postgres_source_server), f"s{secrets.token_hex(4)}"
        stack.enter_context(closing(mysql.connection))
        stack.enter_context(closing(postgres.connection))
        stack.callback(postgres.drop_slots)
        mysql.run(f"CREATE DATABASE {schema} CHARACTER SET utf8mb4", f"USE {schema}")
        folder = shutil.copytree(Path(__file__).parent / "site", tmp_path / "site")
        on_mysql, on_postgres = Site(folder, f"{mysql.url}/{schema}"), Site(folder, postgres.url)
        on_mysql.manage("makemigrations", "shop")
        on_mysql.manage("migrate")
        assert len(mysql.tables(schema)) > 50
        first, second, third = (
            stack.enter_context(closing(site.visitor())) for site in (on_mysql, on_postgres, on_mysql)
        )
        first.start().await_orders(10)

        tables, target = [f"{schema}.*"], {"url": postgres.url, "rules": {f"{schema}.*": {"rename": "public.*"}}}
        if road == "its own schema":
            on_postgres.manage("migrate")
            tables.append(f"!{schema}.wagtailsearch_indexentry")  # each database has a search index of its own kind
            target["on_existing"] = "adopt"
            target["rules"][f"{schema}.shop_customer"] = {"types": {"patience": "interval"}}
        else:
            target["rules"] |= json.loads(on_mysql.run("print_types.py"))
            # On PostgreSQL, Wagtail's search index has two more columns.
            target["rules"][f"{schema}.wagtailsearch_indexentry"] = {"add_columns": {"title_text": "", "body_text": ""}}
        servers = {"kafka": kafka_server.address, "redis": redis_server.url, "scrub": {}}
        there = Rig(tmp_path, source={"url": mysql.url, "tables": tables}, targets={"new": target}, **servers)
        stack.callback(there.kill)
        print(succeed(there, "check"))
        there.start().catch_up(300)
        succeed(there, "verify")
        way_back = tmp_path / "back.yaml"
        print(succeed(there, "promote", "new", "--dry-run", "--way-back", str(way_back)))
        switch(there, first.await_orders(5), second, "new", "--way-back", str(way_back))
        there.kill()

        print(way_back.read_text())
        back = Rig(tmp_path, **yaml.safe_load(way_back.read_text()), scrub={})
        stack.callback(back.kill)
        second.await_orders(5)
        back.start().catch_up(300)
        assert "is copied" not in back.log
        shutil.copy(folder / "further_migration.py", folder / "shop" / "migrations" / "0002_further.py")
        on_postgres.manage("migrate")
        postgres.run("INSERT INTO shop_coupon (code) VALUES ('WELCOME')")
        second.await_orders(10)
        back.catch_up(300)
        succeed(back, "verify")
        switch(back, second, third, "old-primary")
        third.await_orders(6).stop()

        on_mysql.manage("migrate", "--check")
        orders = sorted(first.orders + second.orders + third.orders)
        assert sorted(number for (number,) in mysql.run("SELECT number FROM shop_order WHERE NOT is_gift")) == orders
        assert sorted(slug for (slug,) in mysql.run("SELECT slug FROM wagtailcore_page WHERE depth = 3")) == orders
        mysql.run("INSERT INTO shop_coupon (code) VALUES ('BACK')")
        assert mysql.run("SELECT * FROM shop_coupon") == [(1, "WELCOME"), (2, "BACK")]
        assert "Traceback" not in there.log + back.log
