"""One fuzzer under libFuzzer: `python -m fuzz.worker NAME [libFuzzer's arguments]`, in the runner's environment."""

import sys
from collections.abc import Callable
from importlib import import_module

import atheris

from fuzz.building import FOLDER, TREE
from fuzz.fuzzers import strictly


def main(name: str, *arguments: str) -> None:
    packages = ["tailrace_capture", "tailrace_router", "tailrace_writers"]
    with atheris.instrument_imports(include=packages):
        fuzzer = import_module(f"fuzz.fuzzers.{name}")
    for package in sys.modules.keys() & packages:
        assert sys.modules[package].__path__[0].startswith(str(TREE)), f"{package} is not the sanitized build"

    seeds, dictionary = FOLDER / name / "seeds", FOLDER / name / "dictionary"
    seeds.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(fuzzer.seeds()):
        (seeds / str(number)).write_bytes(seed)
    dictionary.write_text("".join(f'"{_escaped(word)}"\n' for word in fuzzer.WORDS))
    replaying = not any(argument.startswith("-max_total_time") for argument in arguments)
    _run([name, f"-dict={dictionary}", *arguments, *([] if replaying else [str(seeds)])], fuzzer.check)


def _escaped(word: bytes) -> str:
    return "".join(f"\\x{byte:02x}" for byte in word)


def _run(arguments: list[str], check: Callable[[bytes], bool]) -> None:
    @atheris.instrument_func
    def test_one(data: bytes) -> None:
        strictly(check, data)

    atheris.Setup(arguments, test_one)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
