"""Chooses conda-forge's packages for a program: `python -m tailrace.fetching.solve PLATFORM CACHE SPEC...`.

It prints their pins, for this machine. Like `link.py`, it runs as a process of its own.
"""

import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from rattler import Gateway, GenericVirtualPackage, Subdir, VirtualPackage, solve

from tailrace.fetching.download import CONDA_FORGE, Pin

# A server draws nothing, so Java does without its fonts, X11, sound and printing.
_JAVA = {"openjdk", "libgcc", "libstdcxx", "libcxx", "libzlib"}


def solved(specs: Sequence[str], platform: str, system: Sequence[GenericVirtualPackage], cache: Path) -> list[Pin]:
    """Return the pins of `specs` and of what they need. Their URLs are conda-forge's, even if a mirror was asked."""
    platforms, gateway = [Subdir(platform), Subdir("noarch")], Gateway(cache_dir=cache)
    records = asyncio.run(
        solve([CONDA_FORGE.base], specs, gateway=gateway, platforms=platforms, virtual_packages=system)
    )
    if any(record.name.normalized == "openjdk" for record in records):
        wanted = _JAVA | {spec.partition("=")[0] for spec in specs}
        records = [record for record in records if record.name.normalized in wanted]
    pins = []
    for record in records:
        if not (record.sha256 and record.size):
            raise ValueError(f"{record.file_name} has no checksum in the channel's index")
        pins.append(Pin(record.sha256.hex(), record.size, f"{CONDA_FORGE.url}/{record.subdir}/{record.file_name}"))
    return sorted(pins, key=lambda pin: pin.url)


def main(platform: str, cache: str, *specs: str) -> int:
    try:
        pins = solved(specs, platform, [each.into_generic() for each in VirtualPackage.detect()], Path(cache))
    except Exception as error:  # the solver's errors share no class
        print(error, file=sys.stderr, flush=True)
        return 1
    print(*pins, sep="\n", flush=True)
    return 0


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))  # the solver's native threads must not meet an interpreter that is shutting down
