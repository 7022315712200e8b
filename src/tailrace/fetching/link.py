"""Unpacks conda archives into a prefix: `python link.py PREFIX SCRATCH ARCHIVE...`.

It runs as a process of its own, so that the installer's threads and memory do not stay with the caller. It ends when
its input does, so that it cannot outlive the lock that the caller holds.
"""

import asyncio
import os
import sys
import threading
from pathlib import Path

from rattler import RepoDataRecord, install


async def link(prefix: Path, scratch: Path, archives: list[Path]) -> None:
    records = [await RepoDataRecord.from_package_archive(archive) for archive in archives]
    await install(records, prefix, cache_dir=scratch, execute_link_scripts=False, show_progress=False)


def _end_with_input() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_input, daemon=True).start()
    prefix, scratch, *archives = map(Path, sys.argv[1:])
    asyncio.run(link(prefix, scratch, archives))
    os._exit(0)  # the installer's native threads must not meet an interpreter that is shutting down
