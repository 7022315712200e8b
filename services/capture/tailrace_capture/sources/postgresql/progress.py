"""The WAL's own part of the checkpoint."""

from dataclasses import dataclass
from typing import NamedTuple

from tailrace_capture.state.checkpoint import Progress


class Published(NamedTuple):
    """The last transaction that was published. Its place and time identify it on any server."""

    lsn: int = 0  # where its commit begins, or 0 if the slot has had none
    time: int = 0
    end: int = 0  # where its commit ends, or 0 if it is published only in part
    changes: int = 0  # how many changes that part has


@dataclass
class WalProgress(Progress):
    installation: str = ""  # the fingerprint of the publications that the slot is read by
    last: Published = Published()  # noqa: RUF009 - it is immutable
