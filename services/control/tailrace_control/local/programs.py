"""Programs from conda-forge and jars from Maven Central, exactly as the lists in `pins/` name them."""

import platform
import shutil
import stat
import sys
from collections.abc import Sequence
from pathlib import Path

from tailrace.errors import TailraceError
from tailrace_control.local.cache import built, fingerprint, public_cache, user_cache
from tailrace_control.local.download import CONDA_FORGE, MAVEN_CENTRAL, Pin, download
from tailrace_control.local.process import run

PINS = Path(__file__).parent / "pins"
_PLATFORMS = {("Linux", "x86_64"): "linux-64", ("Linux", "aarch64"): "linux-aarch64"}


def conda_prefix(name: str, *, public: bool = False) -> Path:
    """The folder that holds the program's `bin` and `lib`. Every user can read a `public` one."""
    system, machine = platform.system(), platform.machine()
    listing = PINS / _PLATFORMS.get((system, machine), machine) / f"{name}.txt"
    if not listing.exists():
        raise TailraceError(
            "tailrace",
            f"no build of {name} is pinned for {system} on {machine}",
            "run the servers yourself, and name `kafka` and `redis` in the pipeline file",
        )
    pins = read_pins(listing)
    prefix = (public_cache() if public else user_cache()) / _folder_name(name, pins)

    def install(scratch: Path) -> None:
        _announce(name, pins, prefix)
        archives = download(pins, CONDA_FORGE, scratch)
        unpacked = scratch / "unpacked"
        shutil.rmtree(unpacked, ignore_errors=True)
        run(
            [sys.executable, "-I", Path(__file__).with_name("link.py"), prefix, unpacked, *archives],
            log=scratch / "link.log",
            remedy=f"check that {prefix.parent} has space free",
        )
        if public:
            _open_to_all(prefix)

    return built(prefix, install)


def jars(name: str) -> list[Path]:
    """A class path, always in the same order."""
    pins = read_pins(PINS / "maven" / f"{name}.txt")
    folder = user_cache() / _folder_name(name, pins)

    def install(scratch: Path) -> None:
        _announce(name, pins, folder)
        for jar in download(pins, MAVEN_CENTRAL, scratch):
            jar.rename(folder / jar.name)

    built(folder, install)
    return [folder / pin.name for pin in pins]


def read_pins(listing: Path) -> list[Pin]:
    return [Pin.parse(line) for line in listing.read_text().splitlines() if not line.startswith("#")]


def _folder_name(name: str, pins: Sequence[Pin]) -> str:
    return f"{name}-{fingerprint(''.join(pin.sha256 for pin in pins))}"


def _announce(name: str, pins: Sequence[Pin], folder: Path) -> None:
    megabytes = sum(pin.size for pin in pins) / 1e6
    sys.stderr.write(f"tailrace: fetching {name} ({megabytes:.0f} MB, once) into {folder.parent}\n")


def _open_to_all(prefix: Path) -> None:
    """Undo a strict umask."""
    for path in (prefix.parent, prefix, *prefix.rglob("*")):
        mode = path.lstat().st_mode
        if not stat.S_ISLNK(mode):
            path.chmod(mode | (0o055 if mode & stat.S_IXUSR else 0o044))
