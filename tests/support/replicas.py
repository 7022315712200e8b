"""A source with GTIDs and its replica, which can change places."""

from contextlib import closing

from support.databases import MySQL
from support.waiting import eventually
from tailrace_control.local.mysql import MySQLServer

LIGHT = {"performance_schema": "OFF", "innodb_buffer_pool_size": "32M"}


def run(server, *statements):
    """On a connection of its own, since servers come and go."""
    database = MySQL(server)
    with closing(database.connection):
        return database.run(*statements)


class Pair:
    def __init__(self, folder, version="8.4"):
        settings = LIGHT | {"relay_log": "relay", "log_slave_updates": "ON"}
        self.servers = [MySQLServer(folder / name, version, gtid=True, settings=settings) for name in ("one", "two")]
        self.primary, self.replica = self.servers
        self._mariadb = version == "mariadb"
        self._word = "SLAVE" if version in ("5.7", "mariadb") else "REPLICA"

    def follow(self):
        """The replica is read-only, also after a restart."""
        self.replica.settings["read-only"] = "ON"
        link = f"_HOST = '127.0.0.1', _PORT = {self.primary.port}, _USER = 'root', _CONNECT_RETRY = 1, "
        link += "_USE_GTID = current_pos" if self._mariadb else "_AUTO_POSITION = 1"
        change, side = ("MASTER", "MASTER") if self._word == "SLAVE" else ("REPLICATION SOURCE", "SOURCE")
        link = f" {link}".replace(" _", f" {side}_")
        run(self.replica, "SET GLOBAL read_only = ON", f"CHANGE {change} TO{link}", f"START {self._word}")

    def replicate(self, *, on):
        run(self.replica, f"{'START' if on else 'STOP'} {self._word}")

    def await_replica(self):
        """Until it has all that the primary has now."""
        [(done,)] = run(self.primary, "SELECT @@global." + ("gtid_binlog_pos" if self._mariadb else "gtid_executed"))
        wait = "MASTER_GTID_WAIT" if self._mariadb else "WAIT_FOR_EXECUTED_GTID_SET"
        assert run(self.replica, f"SELECT {wait}('{done}', 90)") == [(0,)], "the replica does not catch up"

    def promote(self):
        """The old primary is left as it is."""
        run(self.replica, f"STOP {self._word}", f"RESET {self._word} ALL", "SET GLOBAL read_only = OFF")
        self.primary, self.replica = self.replica, self.primary
        self.primary.settings.pop("read-only", None)


def purge(server):
    """All of its binlog so far."""

    def purged():
        run(server, "FLUSH LOCAL BINARY LOGS")  # wakes a dead reader's thread, which holds its file
        last = run(server, "SHOW BINARY LOGS")[-1][0]
        return run(server, f"PURGE BINARY LOGS TO '{last}'", "SHOW BINARY LOGS")[0][0] > newest

    newest = run(server, "SHOW BINARY LOGS")[-1][0]
    eventually(purged, pause=0.2)
