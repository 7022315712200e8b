"""The one way to start a child process: nothing is left running once the parent is gone.

Each child shares a new process group with a guard, a shell that waits on a pipe from the parent. However the parent
ends, the kernel closes the pipe and the guard kills the group. Unlike PR_SET_PDEATHSIG, this holds whichever thread
started the child and whichever user it runs as, and it covers grandchildren. The group is not the terminal's
foreground group, so Ctrl-C reaches the parent alone.
"""

import os
import pwd
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from tailrace.errors import TailraceError

Argv = Sequence[str | os.PathLike[str]]

_GUARD = 'trap "" HUP INT QUIT TERM; read _; kill -"$1" 0; sleep 1; kill -9 0'
_pipes: set[int] = set()


def _close_pipes() -> None:
    """A forked copy of the parent must not keep the guards waiting."""
    while _pipes:
        os.close(_pipes.pop())


os.register_at_fork(after_in_child=_close_pipes)


class Child:
    """A running program.

    Its output is appended to `log`, or goes to the descriptor `output`, or else is ours. `env` is laid over our own.
    `cwd` is entered before `user` is assumed. If the parent dies, the group gets `orphan_signal`, and SIGKILL a second
    later: a program whose own children leave the group needs that second to end them.
    """

    def __init__(
        self,
        argv: Argv,
        *,
        log: Path | None = None,
        output: int | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        cwd: Path | None = None,
        orphan_signal: signal.Signals = signal.SIGKILL,
    ) -> None:
        self._lock = threading.RLock()
        self._start_guard(orphan_signal)
        try:
            with ExitStack() as files:
                stream = files.enter_context(log.open("ab")) if log else output
                self._process: subprocess.Popen[bytes] = subprocess.Popen(
                    argv,
                    stdin=subprocess.DEVNULL,
                    stdout=stream,
                    stderr=stream,
                    env={**os.environ, **(env or {})},
                    cwd=cwd,
                    process_group=self._guard.pid,
                    **_identity(user),
                )
        except BaseException as error:
            self._end_group()
            if isinstance(error, OSError):
                raise TailraceError("tailrace", f"cannot start {argv[0]}: {error}") from None
            raise

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def returncode(self) -> int | None:
        """Return None while the program runs, and minus the signal's number if a signal ended it."""
        code = self._process.poll()
        if code is not None:
            self._end_group()
        return code

    @property
    def alive(self) -> bool:
        return self.returncode is None

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def terminate(self) -> None:
        """Ask it to end, without waiting."""
        self.send_signal(signal.SIGTERM)

    def wait(self, timeout: float | None = None) -> int | None:
        """Wait, and return the program's return code, or None if it still runs after `timeout` seconds."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        return self.returncode

    def stop(self, timeout: float = 10) -> None:
        """Ask it to end, and kill it if it has not after `timeout` seconds or if the wait is interrupted."""
        try:
            self.terminate()
            self.wait(timeout)
        finally:
            self.kill()

    def kill(self) -> None:
        """SIGKILL it and its group, and wait until it is gone."""
        self._process.kill()
        self._end_group()
        self._process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _start_guard(self, orphan_signal: signal.Signals) -> None:
        reader, self._pipe = os.pipe()
        _pipes.add(self._pipe)
        try:
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, "tailrace-guard", str(orphan_signal.value)],
                stdin=reader,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"PATH": os.environ.get("PATH", os.defpath)},
                cwd="/",
                process_group=0,
            )
        finally:
            os.close(reader)

    def _end_group(self) -> None:
        with self._lock:
            # The group's id is the guard's pid, which cannot be reused until the guard is reaped here.
            if self._guard.returncode is None and self._pipe in _pipes:
                with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
                    os.killpg(self._guard.pid, signal.SIGKILL)
                self._guard.wait()
                _pipes.remove(self._pipe)
                os.close(self._pipe)


def _identity(user: str | None) -> dict[str, Any]:
    if user is None:
        return {}
    try:
        account = pwd.getpwnam(user)
    except KeyError:
        raise TailraceError("tailrace", f"this machine has no user named {user}", "create that user") from None
    if account.pw_uid == os.geteuid():
        return {}
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


def run(
    argv: Argv,
    *,
    log: Path,
    remedy: str = "",
    env: Mapping[str, str] | None = None,
    user: str | None = None,
    cwd: Path | None = None,
) -> None:
    """Run a program to its end. If it fails, the error quotes the end of its log."""
    with Child(argv, log=log, env=env, user=user, cwd=cwd) as child:
        code = child.wait()
    if code != 0:
        raise TailraceError("tailrace", f"{Path(argv[0]).name} exited with code {code}. {log_tail(log)}", remedy)


def log_tail(log: Path, lines: int = 12) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 8192))
        last = file.read().decode(errors="replace").splitlines()[-lines:]
    return "\n    ".join([f"The end of {log}:", *last])
