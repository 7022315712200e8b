"""The command line's entry point. Exit codes: 0 done, 1 the answer is no, 2 could not run, 130 interrupted.

An ordinary failure is printed as a cause and a remedy. Only a bug ends in a traceback.
"""

import errno
import io
import logging
import os
import resource
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from tailrace.errors import TailraceError, Unavailable
from tailrace_control.logs import start_logging, wants_json
from tailrace_control.terminal import paragraph

_OS_REMEDIES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "free some disk space"),
    **dict.fromkeys((errno.EACCES, errno.EPERM), "correct the permissions, or run as a user who has them"),
    **dict.fromkeys((errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ELOOP), "check the path"),
    **dict.fromkeys((errno.EMFILE, errno.ENFILE), "raise the limit on open files, which ulimit -n shows"),
    errno.EROFS: "use a folder on a file system that can be written",
    errno.EFBIG: "raise the limit on a file's size, which ulimit -f shows",
    errno.EIO: "check the disk or the terminal",
    errno.ENOMEM: "free some memory",
    errno.EADDRINUSE: "stop the process that uses the port, or choose another port",
}
_EXTRAS = {"pyarrow": "arrow", "sqlalchemy": "sql", "alembic": "sql", "urllib3": "search", "pyspark": "hudi"}
_OPEN_FILES = 1024  # as on Linux, and the most that `select` can watch


def main() -> None:
    if os.getpid() == 1:  # as in a container, where a signal without a handler is ignored
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal's encoding may lack a name's letters
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if sys.platform == "darwin" and soft < _OPEN_FILES <= hard:  # its default is 256
        resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES, hard))
    start_logging("tailrace")
    try:
        _run_command()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        sys.exit(1)
    except TailraceError as error:
        if type(error) is Unavailable and error.side in ("kafka", "redis"):
            error.remedy += "; if the file names none, start the private one: tailrace run FILE"
        _fail(error)
    except OSError as error:
        if error.errno not in _OS_REMEDIES:
            raise
        cause = f"cannot use {error.filename}: {error.strerror}" if error.filename else str(error.strerror)
        _fail(TailraceError("tailrace", cause, _OS_REMEDIES[error.errno]))
    except ModuleNotFoundError as error:
        if not (extra := _EXTRAS.get(package := (error.name or "").partition(".")[0])):
            raise
        _fail(TailraceError("tailrace", f"{package} is not installed", f"pip install 'tailrace[{extra}]'"))


def _run_command() -> None:
    from tailrace_control.commands.app import app  # loading takes long enough to be interrupted

    try:
        app(prog_name="tailrace")
    finally:
        _flush_output()


def _flush_output() -> None:
    """Flush standard output now, since Python would report a failure at exit in its own words."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _fail(error: TailraceError) -> NoReturn:
    if wants_json():
        logging.error("%s", error)
    else:
        with suppress(OSError):
            print(paragraph(error), file=sys.stderr)
    sys.exit(2)
