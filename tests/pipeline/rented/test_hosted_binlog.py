"""A real MySQL, with the variables that give a rented one away laid over its own."""

from contextlib import closing

import pytest

from support.deployment import least_privileged
from tailrace.net.urls import Address
from tailrace_capture.sources.mysql.client.connection import Connection
from tailrace_capture.sources.mysql.startup.binlog_retention import binlog_expiry, retention_notes

pytestmark = pytest.mark.slow

RDS, AURORA = {"basedir": "/rdsdbbin/mysql-8.4.4.R1/"}, {"aurora_version": "3.08.0"}
AZURE, NEVER = {"version": "8.0.40-azure"}, {"binlog_expire_logs_seconds": "0"}


class Hosted(Connection):
    def __init__(self, url, variables):
        super().__init__(Address.parse(url))
        self._variables = variables

    def variables(self, *names):
        return super().variables(*names) | {name: self._variables[name] for name in self._variables.keys() & names}


@pytest.fixture
def configuration(source):
    source.run("SET sql_log_bin = 0", "CREATE TABLE mysql.rds_configuration (name VARCHAR(100), value VARCHAR(100))")
    yield
    source.run("DROP TABLE mysql.rds_configuration")


@pytest.mark.parametrize(
    ("variables", "hours", "expiry", "remedy"),
    [
        (NEVER, "NULL", None, ""),
        (RDS, "NULL", 0, "rds_set_configuration"),
        (AURORA, "NULL", 0, "rds_set_configuration"),
        (RDS, 2, 7200, "rds_set_configuration"),
        (AURORA, 72, 259200, ""),
        (AZURE | NEVER, "NULL", 0, "server parameter"),
        ({"aad_auth_only": "OFF", "binlog_expire_logs_seconds": "86400"}, "NULL", 86400, ""),
        ({"rds_release_date": "20250531"}, "NULL", None, "backup settings"),
    ],
)
def test_retention_is_read_where_the_service_keeps_it(source, configuration, variables, hours, expiry, remedy):
    source.run(f"INSERT INTO mysql.rds_configuration VALUES ('binlog retention hours', {hours})")
    with closing(Hosted(least_privileged(source), variables)) as connection:
        assert binlog_expiry(connection) == expiry
        assert [remedy in note.error.remedy for note in retention_notes(connection)] == [True] * bool(remedy)


def test_a_retention_that_may_not_be_read_is_not_guessed(source, configuration):
    source.run("CREATE USER narrow")
    with closing(Hosted(f"mysql://narrow@127.0.0.1:{source.server.port}", RDS)) as connection:
        [note] = retention_notes(connection)
        assert binlog_expiry(connection) is None
    source.run("DROP USER narrow")
    assert note.error.remedy == "GRANT SELECT ON mysql.rds_configuration TO 'narrow'@'%'"
