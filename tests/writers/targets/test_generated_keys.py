"""A MySQL target that adds a primary key to any table without one, as Azure's does by default."""

import secrets

import pytest

from support.encoding import insert
from support.tables import INT, table_of
from tailrace.errors import Refused

KEYED, KEYLESS = table_of({"id": INT, "v": INT}), table_of({"id": INT, "v": INT}, ())


@pytest.fixture
def user(mysql):
    """A user with only the documented grants."""
    if not mysql.sql("SHOW VARIABLES LIKE 'sql_generate_invisible_primary_key'"):
        pytest.skip("this server generates no keys")
    name = f"app_{secrets.token_hex(4)}"
    mysql.sql(f"CREATE USER {name}")
    mysql.sql(f"GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON _tailrace.* TO {name}")
    for schema in (mysql.name.schema, KEYED.name.schema):
        mysql.sql(f"GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP ON {schema}.* TO {name}")
    mysql.sql("SET GLOBAL sql_generate_invisible_primary_key = ON")
    try:
        yield name
    finally:
        mysql.sql("SET GLOBAL sql_generate_invisible_primary_key = OFF")
        mysql.sql(f"DROP USER {name}")


@pytest.mark.slow
def test_only_a_table_with_no_primary_key_needs_a_further_grant(mysql, user):
    mysql.target = target = mysql.open(mysql.url_for(user))
    assert target.problems([KEYED]) == []
    mysql.create(KEYED, [(1, 2)])
    mysql.holds(KEYED, [(1, 2)])

    (problem,) = target.problems([KEYLESS])
    other = mysql.named("other")
    with pytest.raises(Refused, match="has no primary key"):
        target.tables.create(other, KEYLESS, "")
    with pytest.raises(Refused, match="has no primary key"):
        target.tables.alter(mysql.name, KEYED, KEYLESS, "")

    mysql.sql(problem.remedy.partition(";")[0])
    target.tables.create(other, KEYLESS, "")
    mysql.write(KEYLESS, [insert(KEYLESS, (1, 2))], name=other)
    assert mysql.sql("SELECT * FROM {s}.other") == [(1, 2)]
    assert [column[0] for column in mysql.sql("SHOW COLUMNS FROM {s}.other")] == ["id", "v"]
