"""The kinds of fault that are particular to a PostgreSQL source."""

import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, nullcontext, suppress
from functools import partial

import psycopg

from chaos.faults import Kind, kill_service, stopped
from chaos.postgresql.workload import transfer
from chaos.rig import SERVICES
from chaos.workload import SCHEMA
from support.waiting import eventually
from tailrace.crash_points import Point
from tailrace.runtime.threads import in_background

SHUTDOWN_SECONDS = 30
FILL_BULK = "INSERT INTO bulk (id, pad) SELECT i, repeat('x', 100000) FROM generate_series({first}, {first} + 99) i"
_END_WALSENDER = "SELECT pg_terminate_backend(active_pid, 5000) FROM pg_replication_slots"


def own_kinds():
    return [
        Kind("restart source", restart_source, 3),
        Kind("end walsender", end_walsender, 4),
        Kind("end sessions", end_sessions, 3),
        Kind("freeze slot holder", freeze_slot_holder, 1.5),
        Kind("ddl in large transaction", ddl_in_large_transaction, 4, splits=True),
        Kind("truncate in large transaction", truncate_in_large_transaction, 4),
        Kind("vacuum full", vacuum_full, 2),
        Kind("recopy", recopy, 6, copies=True, early=False),
        Kind("recopy past unseen commit", recopy_past_unseen_commit, 3, copies=True, early=False),
        Kind("drop slot", partial(tamper_with_slot, "pg_drop_replication_slot(slot_name)"), 1.5, loses=True),
        Kind("advance slot", advance_slot, 1.5, loses=True),
        Kind("invalidate slot", invalidate_slot, 0.7, loses=True),
        Kind("restore source", restore_source, 0.7, loses=True),
    ]


def restart_source(rig, _):
    """A clean shutdown waits until the slot's reader has confirmed all of the log, so capture could hold it up."""
    began = time.monotonic()
    rig.primary.stop(SHUTDOWN_SECONDS)
    assert time.monotonic() - began < SHUTDOWN_SECONDS, "the source did not shut down"
    rig.primary.start()


def _walsender(rig):
    return eventually(lambda: rig.run("SELECT max(active_pid) FROM pg_replication_slots")[0][0])


def end_walsender(rig, _):
    rig.run(f"SELECT pg_terminate_backend({_walsender(rig)})")


def end_sessions(rig, _):
    """All of the pipeline's sessions end, with any reads of a copy."""
    ended = rig.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name ILIKE 'tailrace%'")
    assert ended, "the pipeline has no session in the source"


def freeze_slot_holder(rig, _):
    """The frozen capture keeps the slot, with its socket full. The other must take the slot before the first wakes."""
    child, walsender = rig.deployment.children[rig.active("capture")], _walsender(rig)
    child.send_signal(signal.SIGSTOP)
    began = time.monotonic()
    try:
        rig.commit_large_transaction()
        rig.catch_up()
        assert _walsender(rig) != walsender, "the frozen capture did not have the slot"
    finally:
        child.send_signal(signal.SIGCONT)
    return time.monotonic() - began


def _split_transaction(rig, chance, statement):
    """The statement comes between two parts that each span marks. Half of the time, capture dies in one of them."""
    point = chance.choice([None, None, Point.CAPTURE_INSIDE_TRANSACTION, Point.CAPTURE_AFTER_NOTICE])
    halves, parts = transfer(chance), (FILL_BULK.format(first=1), statement, FILL_BULK.format(first=101))
    with rig.load.paused():
        if point:
            rig.deployment.arm(point)
        rig.run("BEGIN", *halves[:2], *parts, *halves[2:], "COMMIT")
    if point:
        rig.deployment.await_crash(point)
    rig.await_load()


def ddl_in_large_transaction(rig, chance):
    table = chance.choice(["bulk", "accounts"])
    _split_transaction(rig, chance, f"ALTER TABLE {table} ADD added int DEFAULT 7")
    with rig.load.paused():
        rig.run(f"ALTER TABLE {table} DROP added", "DELETE FROM bulk WHERE id % 50 > 0", "TRUNCATE bulk")


def truncate_in_large_transaction(rig, chance):
    _split_transaction(rig, chance, "TRUNCATE bulk")
    rig.run("TRUNCATE bulk")


def vacuum_full(rig, chance):
    """Every row and large value moves to a new file, and none changes."""
    rig.run(f"VACUUM FULL {chance.choice(['accounts', 'savings', 'journal'])}")


def _ask_for_copy(rig, table, *options):
    asked = rig.deployment.command("recopy", f"{SCHEMA}.{table}", *options)
    assert asked.returncode == 0, asked.stdout + asked.stderr


def recopy(rig, chance):
    """The copy is for one target or both. Half of the time, a service is killed just after it was asked for."""
    table = chance.choice(["accounts", "accounts", "savings", "journal", "seats"])
    _ask_for_copy(rig, table, *chance.choice([[], [], ["--target=mysql"], ["--target=postgres"]]))
    if chance.random() < 0.5:
        rig.await_load(chance.randint(1, 8))
        kill_service(chance.choice(SERVICES), rig, chance)


def recopy_past_unseen_commit(rig, chance):
    """A transfer waits for a standby, so it is streamed while no read sees it. A copy is asked for meanwhile."""
    waiting = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    statements = ["SET synchronous_commit = on", "BEGIN", *transfer(chance), "COMMIT"]
    with rig.load.paused():
        with _setting(rig, "synchronous_standby_names", "absent"):
            committing = in_background(lambda: rig.run(*statements))
            eventually(lambda: committing.done() or rig.run(waiting))
            _ask_for_copy(rig, chance.choice(["accounts", "savings", "journal"]))
            time.sleep(chance.uniform(0.5, 2))  # how long the standby is away
        committing.result()


@contextmanager
def _setting(rig, name, value):
    rig.run(f"ALTER SYSTEM SET {name} = '{value}'", "SELECT pg_reload_conf()")
    eventually(lambda: rig.run(f"SHOW {name}") == [(value,)])
    try:
        yield
    finally:
        rig.run(f"ALTER SYSTEM RESET {name}", "SELECT pg_reload_conf()")


def tamper_with_slot(call, rig, chance):
    """Capture is down, or its stream is ended and it races for the slot."""

    def tampered():
        with suppress(psycopg.errors.ObjectInUse):
            return rig.run(_END_WALSENDER, f"SELECT {call} FROM pg_replication_slots")
        return None

    with stopped(rig, "capture") if chance.random() < 0.5 else nullcontext():
        with rig.much_ddl():
            rig.await_load(5)
        eventually(tampered)
        rig.await_load()


def advance_slot(rig, chance):
    tamper_with_slot("pg_replication_slot_advance(slot_name, pg_current_wal_lsn())", rig, chance)


def invalidate_slot(rig, _):
    """The server gives up the log that the slot retains, while capture is down."""

    def is_lost():
        rig.await_load(1)
        return rig.run("SELECT pg_switch_wal()", "CHECKPOINT", "SELECT wal_status = 'lost' FROM pg_replication_slots")[
            0
        ][0]

    with stopped(rig, "capture"), _setting(rig, "max_slot_wal_keep_size", "1MB"):
        eventually(is_lost)


def restore_source(rig, _):
    """The server goes back to files that have the slot but lack published transactions, and uses their LSNs again."""
    server, backup = rig.primary, rig.primary.data.with_name("backup")
    server.stop()
    subprocess.run(["cp", "-a", server.data, backup], check=True)  # which keeps the files' owner
    server.start()
    before = rig.load.transactions
    rig.await_load(10)
    rig.catch_up()
    with stopped(rig, "capture"):
        undone = rig.load.transactions - before
        server.kill()
        shutil.rmtree(server.data)
        backup.rename(server.data)
        server.start()
        rig.await_load(undone + 5)
