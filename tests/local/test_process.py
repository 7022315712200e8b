"""Nothing that a parent starts outlives it."""

import os
import pwd
import signal
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tailrace.errors import TailraceError
from tailrace_control.local.process import Child, run

AS_ROOT = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
PREAMBLE = """
import os, select, signal, sys, threading, time
from tailrace_control.local.process import Child
signal.signal(signal.SIGINT, signal.default_int_handler)
"""
Parent = Callable[[str], "subprocess.Popen[str]"]


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def gone(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def descendants(pid: int) -> list[psutil.Process]:
    return psutil.Process(pid).children(recursive=True)


@pytest.fixture
def parent() -> Iterator[Parent]:
    """Runs a script in a session of its own, and returns once it has printed a line."""
    started = []

    def start(script: str) -> "subprocess.Popen[str]":
        argv = [sys.executable, "-c", PREAMBLE + textwrap.dedent(script)]
        pipe = subprocess.PIPE
        started.append(process := subprocess.Popen(argv, stdin=pipe, stdout=pipe, text=True, start_new_session=True))
        assert process.stdout and process.stdout.readline()
        return process

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.mark.parametrize("user", [None, pytest.param("nobody", marks=AS_ROOT)])
@pytest.mark.parametrize("ending", ["exit", signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_nothing_outlives_the_parent(parent: Parent, ending: str | signal.Signals, user: str | None) -> None:
    process = parent(f"""
        argv = ["sh", "-c", "trap '' TERM INT HUP; sleep 600 & echo started; wait"]
        threading.Thread(target=lambda: Child(argv, user={user!r})).start()
        while not select.select([0], [], [], 0.05)[0]:  # one long read would miss a signal that another thread took
            pass
    """)
    family = descendants(process.pid)
    assert len(family) == 3  # the guard, the child and the grandchild
    if isinstance(ending, str):
        print(file=process.stdin, flush=True)
    else:
        os.killpg(process.pid, ending)
    wait_for(lambda: all(map(gone, family)))


def test_a_fork_of_the_parent_does_not_keep_children_alive(parent: Parent) -> None:
    process = parent("""
        child = Child(["sleep", "600"])
        if os.fork() == 0:
            print("forked", flush=True)
        sys.stdin.read()
    """)
    [child] = [member for member in descendants(process.pid) if member.name() == "sleep"]
    process.kill()
    wait_for(lambda: gone(child))


def test_a_busy_postgresql_backend_does_not_outlive_the_parent(parent: Parent, tmp_path: Path) -> None:
    process = parent(f"""
        from tailrace_control.local.postgresql import PostgreSQLServer
        connection = PostgreSQLServer({str(tmp_path)!r}).start().connect()
        connection.add_notice_handler(lambda notice: print("busy", flush=True))
        connection.execute("DO $$ BEGIN RAISE NOTICE 'busy'; LOOP END LOOP; END $$")
    """)
    family = descendants(process.pid)
    process.kill()
    wait_for(lambda: all(map(gone, family)))


def test_ctrl_c_reaches_only_the_parent(parent: Parent) -> None:
    process = parent("""
        child = Child(["sleep", "600"])
        try:
            print("started", flush=True)
            while True:
                time.sleep(0.05)
        except KeyboardInterrupt:
            child.stop()
            print(child.returncode)
    """)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does, to its foreground group
    assert int(process.communicate()[0]) == -signal.SIGTERM


def test_a_child_outlives_the_thread_that_started_it() -> None:
    with ThreadPoolExecutor(1) as pool:
        started = pool.submit(Child, ["sleep", "600"])
    with started.result() as child:
        assert child.wait(0.2) is None


def test_stop_kills_a_child_that_will_not_end(tmp_path: Path) -> None:
    log = tmp_path / "log"
    child = Child(["sh", "-c", "trap '' TERM; echo deaf; sleep 600"], log=log)
    wait_for(log.read_text)
    child.stop(0.1)
    assert (child.alive, child.returncode) == (False, -signal.SIGKILL)


def test_a_child_that_ends_leaves_no_process_or_descriptor(tmp_path: Path) -> None:
    me = psutil.Process()
    children, descriptors = set(me.children()), me.num_fds()
    log = tmp_path / "log"
    child = Child(["sh", "-c", "sleep 600 & echo $!; wait"], log=log)
    wait_for(log.read_text)
    grandchild = psutil.Process(int(log.read_text()))
    child.terminate()
    assert child.wait() == -signal.SIGTERM
    with pytest.raises(TailraceError, match="cannot start"):
        Child([tmp_path / "absent"])
    wait_for(lambda: gone(grandchild))
    assert set(me.children()) <= children
    assert me.num_fds() <= descriptors


def test_the_log_gathers_both_streams_and_env_adds_to_ours(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("OURS", "a")
    run(["sh", "-c", "echo $OURS$ADDED"], log=tmp_path / "log", env={"ADDED": "b"})
    with pytest.raises(TailraceError, match=r"(?s)exited with code 3.*ab\s+oops"):
        run(["sh", "-c", "echo oops >&2; exit 3"], log=tmp_path / "log")


@AS_ROOT
def test_another_user_keeps_none_of_our_groups(tmp_path: Path) -> None:
    run(["sh", "-c", "id -u; id -G"], log=tmp_path / "log", user="nobody")
    nobody = pwd.getpwnam("nobody")
    assert (tmp_path / "log").read_text().split() == [str(nobody.pw_uid), str(nobody.pw_gid)]
