import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


def simulate(*arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    argv = [sys.executable, "-m", "simulation", *arguments]
    return subprocess.run(argv, env=environment, capture_output=True, text=True)


def test_the_promises_hold():
    done = simulate("--histories", "60")
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"([\d,]+) comparisons", done.stdout)[1].replace(",", "")) > 1000


@pytest.mark.slow
@pytest.mark.parametrize(
    "safeguard",
    ["fence", "barrier", "live-channel", "watermark", "sparse-update", "sparse-move", "copy-end", "unseen-commit"],
)
def test_a_missing_safeguard_is_caught_and_its_seed_replays_exactly(safeguard):
    found = simulate("--without", safeguard, "--stop")
    failure = re.search(r"Broken: (.*)\n.*--seed (\d+)", found.stdout)
    assert found.returncode == 1 and failure, found.stdout + found.stderr
    assert failure[1] in simulate("--without", safeguard, "--seed", failure[2]).stdout
