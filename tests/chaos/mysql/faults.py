"""The kinds of fault that are particular to a MySQL source."""

import shutil
import time
from contextlib import closing, contextmanager

from chaos.faults import Kind, stopped
from chaos.mishaps import stray_statement
from chaos.workload import SCHEMA
from support.databases import MySQL
from support.deployment import Deployment
from support.replicas import purge, run


def own_kinds():
    return [
        Kind("switchover", switchover, 2),
        Kind("failover", failover, 1.5),
        Kind("unlogged write", unlogged_write, 2, early=False),
        Kind("loop", loop, 0.3, early=False),
        Kind("restore source", restore_source, 0.3, loses=True),
        Kind("reset binlog", reset_binlog, 0.5, loses=True),
        Kind("purge binlog", purge_binlog, 0.5, loses=True),
    ]


def switchover(rig, _):
    """The old primary stays up and read-only, and gets nothing more until capture has left it."""
    with rig.load.paused():
        run(rig.pair.primary, "SET GLOBAL read_only = ON")
        rig.pair.await_replica()
        rig.pair.promote()
    began = time.monotonic()
    rig.await_load()
    rig.deployment.catch_up()
    took = time.monotonic() - began
    rig.pair.follow()
    return took


def failover(rig, _):
    """The primary dies while capture is behind it. It has been semi-synchronous, in that the replica has everything."""
    old = rig.pair.primary
    with rig.proxy("source").stalled():
        rig.await_load(5)
        with rig.load.paused():
            rig.pair.await_replica()
            old.kill()
            rig.pair.promote()
        rig.proxies[f"source{rig.pair.servers.index(old) + 1}"].cut()
    began = time.monotonic()
    rig.await_load()
    rig.deployment.catch_up()
    took = time.monotonic() - began
    old.start()
    rig.pair.follow()
    return took


def purge_binlog(rig, _):
    with stopped(rig, "capture"):
        rig.await_load()
        with rig.load.paused():
            rig.pair.await_replica()
            for server in rig.pair.servers:
                purge(server)


def restore_source(rig, _):
    """Both servers go back to files that lack published transactions, and then give out those GTIDs again."""
    backups = {server: server.data.with_name("backup") for server in rig.pair.servers}
    with rig.load.paused():
        rig.pair.await_replica()
        for server, backup in backups.items():
            server.stop()
            shutil.copytree(server.data, backup)
            server.start()
    before = rig.load.transactions
    rig.await_load(10)
    with rig.load.paused():
        rig.deployment.catch_up()
        undone = rig.load.transactions - before
        rig.deployment.kill(*rig.processes("capture"))
        for server, backup in backups.items():
            server.kill()
            shutil.rmtree(server.data)
            backup.rename(server.data)
        for server in (rig.pair.primary, rig.pair.replica):
            server.start()
    rig.await_load(undone + 5)
    rig.deployment.start()


def reset_binlog(rig, _):
    """Under the running capture. The replica is reset too, so that it can go on following."""
    with rig.load.paused():
        rig.pair.await_replica()
        rig.pair.replicate(on=False)
        run(rig.pair.primary, "RESET BINARY LOGS AND GTIDS")
        run(rig.pair.replica, "RESET BINARY LOGS AND GTIDS", "RESET REPLICA")
        rig.pair.replicate(on=True)
    rig.await_load(10)


def unlogged_write(rig, chance):
    """On both servers, so that a failover does not undo it."""
    statement = stray_statement(chance)
    run(rig.pair.primary, "SET sql_log_bin = 0", statement)
    with _writable(rig.pair.replica):
        run(rig.pair.replica, "SET sql_log_bin = 0", statement)
    return rig.await_mending()


@contextmanager
def _writable(server):
    with closing(server.connect()) as connection:
        (cursor := connection.cursor()).execute("SELECT @@super_read_only")
        [was] = cursor.fetchone()
        cursor.execute("SET GLOBAL super_read_only = OFF")
        yield
        cursor.execute(f"SET GLOBAL super_read_only = {was}")


def loop(rig, _):
    """A second pipeline leads from the MySQL target back to the source, and is started although `check` refuses it."""
    target, tables = rig.targets["mysql"], [f"{SCHEMA}.journal", f"{SCHEMA}.accounts"]
    quiet = target.settings.pop("skip-log-bin")
    _restart(target)
    shared = {key: rig.deployment.settings[key] for key in ("kafka", "redis")}
    with closing((origin := MySQL(target)).connection):
        back = Deployment(
            rig.deployment.folder, origin, tables, {"back": rig.pair.primary}, {"on_existing": "adopt"}, **shared
        )
    try:
        assert "in a loop" in back.command("check").stdout, "check does not refuse the loop"
        back.start()
        rig.await_load(10)
        assert len(back.wait().held) == len(tables), "the way back is not held"
    finally:
        back.kill()
    target.settings["skip-log-bin"] = quiet
    _restart(target)


def _restart(server):
    server.stop()
    server.start()
