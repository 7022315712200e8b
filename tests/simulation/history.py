"""One history: a pipeline starts, its source changes, faults strike, and the promises are checked throughout."""

import logging
import sys
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from simulation import postgresql_plug_in, runtime, writer_plug_ins  # noqa: F401 - before the runtime is replaced
from simulation.faults import Faults
from simulation.promises import Broken
from simulation.scheduler import Process, Scheduler
from simulation.world import TARGET, WORK, World
from tailrace_control.status.model import read_status
from tailrace_control.status.wait import wait_on

PATIENCE_SECONDS = 120  # on the simulated clock

sys.path.append(str(Path(__file__).with_name("plug_ins")))


@dataclass
class Outcome:
    seed: int
    story: list[str] = field(default_factory=list)
    failure: Exception | None = None
    steps: int = 0
    checks: int = 0


class _Story(logging.Handler):
    def __init__(self, scheduler, lines):
        super().__init__()
        self._scheduler, self._lines = scheduler, lines

    def tell(self, text):
        self._lines.append(f"{self._scheduler.now - 1000:9.4f} {text}")

    def emit(self, record):
        self.tell(f"{self._scheduler.process.name}: {record.getMessage()}")
        if record.exc_info:
            raise record.exc_info[1]


def play(seed):
    """An odd seed has a source that behaves as MySQL does, and an even one as PostgreSQL does."""
    scheduler, outcome = Scheduler(Random(seed)), Outcome(seed)
    story, root = _Story(scheduler, outcome.story), logging.getLogger()
    level, handlers, root.handlers = root.level, root.handlers, [story]
    root.setLevel(logging.INFO)
    try:
        with runtime.installed(scheduler):
            world = World(scheduler, story.tell, postgresql=seed % 2 == 0)
            try:
                scheduler.run(scheduler.start(lambda: _direct(world), "director", Process("director")))
            except Exception as failure:
                outcome.failure = failure
            outcome.steps, outcome.checks = scheduler.calls, world.promises.checks
            root.handlers = [logging.NullHandler()]
    finally:
        root.handlers = handlers
        root.setLevel(level)
    return outcome


def _direct(world):
    scheduler, random, faults = world.scheduler, world.scheduler.random, Faults(world)
    world.tell(
        f"{world.file.channels} channels, from {world.settings['source']['url']} into {world.file.targets[TARGET].url}"
    )
    world.kafka.create_own_topics()
    for name in WORK:
        world.start(name)

    def strike():
        for _ in range(random.randint(1, 3)):
            scheduler.await_calls(random.randint(1, 150), 0.5)
            faults.strike()

    striking = scheduler.start(strike, "faults")
    for _ in range(random.randint(10, 25)):
        scheduler.sleep(0.15 * random.random() ** 2)
        if random.random() < 0.15:
            world.tell(f"source: {world.source.run_statement()}")
        else:
            world.source.commit_rows()
    striking.join()
    while faults.unfinished:
        scheduler.sleep(0.05)
    _settle(world, faults)


def _settle(world, faults):
    """Every cause has been removed, so `wait` must succeed, and `status` must agree with it."""
    outcome = wait_on(lambda: world.status_store, PATIENCE_SECONDS)
    if outcome.held:  # the request to resume may have been lost, or have come too early
        faults.resume()
        outcome = wait_on(lambda: world.status_store, PATIENCE_SECONDS)
    if not outcome.equal:
        raise Broken(f"the target never caught up: {[*outcome.behind, *outcome.held]}")
    world.promises.check_equal()
    listed = read_status(world.file, world.status_store).targets[TARGET].tables
    if unlisted := [name for name in world.source.tables if str(name) not in listed]:
        raise Broken(f"status does not list {unlisted[0]}")
