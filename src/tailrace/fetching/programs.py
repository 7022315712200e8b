"""Programs from conda-forge and jars from Maven Central, exactly as the lists in a folder of pins name them."""

import platform
import re
import shutil
import stat
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tailrace.errors import TailraceError
from tailrace.fetching.cache import built, fingerprint, public_cache, user_cache
from tailrace.fetching.download import CONDA_FORGE, MAVEN_CENTRAL, Pin, download

PLATFORMS = {
    ("Linux", "x86_64"): "linux-64",
    ("Linux", "aarch64"): "linux-aarch64",
    ("Darwin", "arm64"): "osx-arm64",
    ("Darwin", "x86_64"): "osx-64",
}
_REFERENCE = "linux-64"  # every program has a list for it, whose first line names the versions that are wanted


def conda_prefix(lists: Path, name: str, *, otherwise: str, public: bool = False) -> Path:
    """Return the folder that holds the program's `bin` and `lib`. Every user can read a `public` one.

    `otherwise` is the remedy on a platform for which there is no build.
    """
    system, machine = platform.system(), platform.machine()
    if (subdir := PLATFORMS.get((system, machine))) is None:
        raise TailraceError("tailrace", f"no build of {name} is pinned for {system} on {machine}", otherwise)
    listing = lists / subdir / f"{name}.txt"
    pins = read_pins(listing if listing.exists() else _pinned_here(lists, name, subdir, otherwise))
    prefix = (public_cache() if public else user_cache()) / _folder_name(name, pins)

    def install(scratch: Path) -> None:
        _announce(name, pins, prefix)
        archives = download(pins, CONDA_FORGE, scratch)
        unpacked = scratch / "unpacked"
        shutil.rmtree(unpacked, ignore_errors=True)
        _link(prefix, unpacked, archives)
        if public:
            _open_to_all(prefix)

    return built(prefix, install)


def jars(lists: Path, name: str) -> list[Path]:
    """Return a class path, always in the same order."""
    pins = read_pins(lists / "maven" / f"{name}.txt")
    folder = user_cache() / _folder_name(name, pins)

    def install(scratch: Path) -> None:
        _announce(name, pins, folder)
        for jar in download(pins, MAVEN_CENTRAL, scratch):
            jar.rename(folder / jar.name)

    built(folder, install)
    return [folder / pin.name for pin in pins]


def read_pins(listing: Path) -> list[Pin]:
    return [Pin.parse(line) for line in listing.read_text().splitlines() if not line.startswith("#")]


def _pinned_here(lists: Path, name: str, subdir: str, otherwise: str) -> Path:
    """Return a list that is made once, in the cache, from the channel's index."""
    specs = (lists / _REFERENCE / f"{name}.txt").read_text().removeprefix("# ").partition(":")[0].split()
    folder = user_cache() / f"{name}-pins-{fingerprint(' '.join([subdir, *specs]))}"

    def pin(scratch: Path) -> None:
        wanted = f"{' '.join(specs)} for {subdir}"
        sys.stderr.write(f"tailrace: no list is shipped of {wanted}, so one is made from conda-forge's index\n")
        argv = [sys.executable, "-I", "-m", "tailrace.fetching.solve", subdir, str(scratch), *specs]
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            reason = re.sub(r"//\S*@", "//", done.stderr).splitlines()[-12:]  # without a mirror's password
            remedy = f"check the network and {CONDA_FORGE.mirror_variable}; or {otherwise}"
            raise TailraceError("tailrace", "\n    ".join([f"cannot find {wanted}:", *reason]), remedy)
        (folder / "pins.txt").write_text(done.stdout)

    return built(folder, pin) / "pins.txt"


def _link(prefix: Path, scratch: Path, archives: Sequence[Path]) -> None:
    argv = [sys.executable, "-I", *map(str, (Path(__file__).with_name("link.py"), prefix, scratch, *archives))]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as child:
        assert child.stdout
        output = child.stdout.read().decode(errors="replace").splitlines()
        if child.wait():
            cause = "\n    ".join([f"cannot unpack into {prefix}:", *output[-12:]])
            raise TailraceError("tailrace", cause, f"check that {prefix.parent} has space free")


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
