"""The local servers' programs, as the lists in `pins/` name them."""

from pathlib import Path

from tailrace.fetching import programs

PINS = Path(__file__).parent / "pins"


def conda_prefix(name: str, *, public: bool = False) -> Path:
    remedy = "run the servers yourself, and name `kafka` and `redis` in the pipeline file"
    return programs.conda_prefix(PINS, name, otherwise=remedy, public=public)


def java_program() -> Path:
    return conda_prefix("java") / "lib" / "jvm" / "bin" / "java"


def jars(name: str) -> list[Path]:
    return programs.jars(PINS, name)
