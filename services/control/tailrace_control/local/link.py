"""Unpacks conda archives into a prefix: `python link.py PREFIX SCRATCH ARCHIVE...`.

It runs as a process of its own, so that the installer's threads and memory do not stay with the caller.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import RepoDataRecord, install


async def link(prefix: Path, scratch: Path, archives: list[Path]) -> None:
    records = [await RepoDataRecord.from_package_archive(archive) for archive in archives]
    await install(records, prefix, cache_dir=scratch, execute_link_scripts=False, show_progress=False)


if __name__ == "__main__":
    prefix, scratch, *archives = map(Path, sys.argv[1:])
    asyncio.run(link(prefix, scratch, archives))
    os._exit(0)  # the installer's native threads must not meet an interpreter that is shutting down
