"""A fuzzer whose seeds the product rejects would explore little but the first error."""

from importlib import import_module

import pytest

from fuzz.fuzzers import NAMES, strictly


@pytest.mark.parametrize("name", NAMES)
def test_seeds_are_accepted_and_halves_of_them_are_not(name: str) -> None:
    fuzzer = import_module(f"fuzz.fuzzers.{name}")
    seeds = list(fuzzer.seeds())
    assert len(seeds) >= 8
    assert [number for number, seed in enumerate(seeds) if not strictly(fuzzer.check, seed)] == []
    assert not all(strictly(fuzzer.check, seed[: len(seed) // 2]) for seed in seeds)
