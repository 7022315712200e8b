"""`promote` from a PostgreSQL source, into PostgreSQL and into MySQL."""

import secrets

import psycopg
import pymysql
import pytest

pytestmark = pytest.mark.slow

SHOP = (
    "CREATE TYPE mood AS ENUM ('sad', 'glad')",
    "CREATE TABLE users (id serial PRIMARY KEY, name text NOT NULL UNIQUE, email varchar(99),"
    ' "Active" boolean DEFAULT true,'
    " mood mood DEFAULT 'glad', created timestamptz DEFAULT now(), state varchar(9) DEFAULT 'new'"
    " CONSTRAINT known CHECK (state IN ('new', 'old')))",
    "CREATE UNIQUE INDEX one_email ON users (lower(email))",
    "CREATE TABLE lines (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, buyer int REFERENCES users DEFERRABLE,"
    " place int, price numeric(8, 2) DEFAULT 1.5 CHECK (price >= 0), quantity int DEFAULT -1,"
    " total numeric(12, 2) GENERATED ALWAYS AS (price * quantity) STORED, CONSTRAINT one_place UNIQUE (buyer, place))",
    "INSERT INTO users (name, email) VALUES ('ann', 'A@example.org')",
    "INSERT INTO lines (buyer, place) VALUES (1, 1), (1, 2)",
)
BREAKING = (
    "INSERT INTO {}.users (name) VALUES ('ann')",
    "INSERT INTO {}.users (name, email) VALUES ('bob', 'a@example.org')",
    "INSERT INTO {}.users (name, state) VALUES ('bob', 'NEW')",
    "INSERT INTO {}.users (name, mood) VALUES ('bob', 'mad')",
    "INSERT INTO {}.lines (price) VALUES (-1)",
    "INSERT INTO {}.lines (buyer) VALUES (404)",
    "INSERT INTO {}.lines (buyer, place) VALUES (1, 1)",
)


def promote(deployment, *arguments):
    done = deployment.command("promote", *arguments, "--yes")
    print(done.stdout)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_guards_defaults_and_views(deploy, source, target, mysql):
    schema = f"s{secrets.token_hex(4)}"
    source.run(
        *SHOP, "CREATE VIEW spent AS SELECT name, sum(total) FROM users JOIN lines ON buyer = users.id GROUP BY 1"
    )
    deployment = deploy(others={"mysql": {"url": mysql.url}}, rules={"public.*": {"rename": f"{schema}.*"}})
    deployment.start().catch_up()
    for name in ("copy", "mysql"):
        promote(deployment, name, "--prepare")
    source.run("; ".join(f"UPDATE lines SET place = {place} WHERE id = {id}" for id, place in [(1, 9), (2, 1), (1, 2)]))
    deployment.catch_up()
    assert f"view {schema}.spent" not in promote(deployment, "copy")
    assert f"view {schema}.spent" in promote(deployment, "mysql")
    for name, database in (("copy", target), ("mysql", mysql)):
        for sql in BREAKING:
            with pytest.raises((pymysql.DatabaseError, psycopg.IntegrityError)):
                database.run(sql.format(schema))
        database.run(
            f"INSERT INTO {schema}.users (name) VALUES ('Ann')", f"INSERT INTO {schema}.lines (buyer) VALUES (1)"
        )
        defaults = f"{database.quote('Active')}, mood, state, created IS NULL"
        assert database.run(f"SELECT {defaults} FROM {schema}.users WHERE id > 1") == [(True, "glad", "new", False)]
        assert database.value(f"SELECT total FROM {schema}.lines WHERE id > 2") == -1.5
        assert "built first" not in promote(deployment, name)
    assert target.run(f"TABLE {schema}.spent") == [("ann", -4.5)]
    deferrable = "SELECT condeferrable, condeferred FROM pg_constraint WHERE conname = 'lines_buyer_fkey'"
    assert target.run(deferrable) == [(True, False)]
