"""Runs fuzzers one after another, against kernels built with AddressSanitizer. Exits 1 if any finds something."""

import argparse
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from fuzz.building import FOLDER, ROOT, build, import_path
from fuzz.fuzzers import NAMES

_HANG_SECONDS = 10
_PURE_PYTHON = {"ddl"}  # the sanitizer would only slow it down
_TELLING = re.compile(r'^\w+(Error|Exception)\b|^  File "|^SUMMARY|Test unit written')


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)}; by default all")
    parser.add_argument("--seconds", type=int, default=600, help="for each fuzzer (default: %(default)s)")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run just this input, such as a finding")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"there is no fuzzer {min(unknown)}; choose from {', '.join(NAMES)}")
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")
    if arguments.replay and len(arguments.names) != 1:
        parser.error("--replay needs the name of one fuzzer")
    if find_spec("atheris") is None:
        sys.exit("atheris is not installed\n  fix: run `make fuzz`, which installs it")
    build()
    if arguments.replay:
        return int(not _run(arguments.names[0], [arguments.replay]))
    survived = [_survives(name, arguments.seconds) for name in arguments.names or NAMES]
    return int(not all(survived))


def _run(name: str, arguments: list[str | Path], output: IO[str] | None = None) -> bool:
    packages = Path(find_spec("atheris").origin).parents[1]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [*import_path(), ROOT / "tests", packages]))}
    if name not in _PURE_PYTHON:
        environment |= {
            "PYTHONMALLOC": "malloc",  # so that the sanitizer knows where each Python object ends
            "LD_PRELOAD": str(packages / "asan_with_fuzzer.so"),
            "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=2:quarantine_size_mb=32",  # Python frees little at exit
        }
    command = [sys.executable, "-m", "fuzz.worker", name, f"-timeout={_HANG_SECONDS}", "-detect_leaks=0", *arguments]
    return subprocess.run(command, env=environment, stdout=output, stderr=output).returncode == 0


def _survives(name: str, seconds: int) -> bool:
    """The corpus is kept, so each run goes on from where the last one stopped."""
    folder = FOLDER / name
    corpus, log = folder / "corpus", folder / "log"
    corpus.mkdir(parents=True, exist_ok=True)
    print(f"{name}: ", end="", flush=True)
    arguments = [f"-max_total_time={seconds}", "-max_len=4096", f"-artifact_prefix={folder}/", corpus]
    with log.open("w") as output:
        survived = _run(name, arguments, output)
    lines = log.read_text(errors="replace").splitlines()
    if survived:
        print(f"nothing found. {lines[-1]}")
    else:
        print(f"FAILED, see {log}", *filter(_TELLING.search, lines), sep="\n    ")
    return survived


if __name__ == "__main__":
    sys.exit(main())
