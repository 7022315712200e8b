"""Strikes, times the recovery, checks, and goes on."""

import os
import random
import statistics
import time
from collections import defaultdict
from contextlib import closing

from chaos.workload import SCHEMA
from support.waiting import eventually

MOVING_SECONDS = 30
EARLY_FAULTS = 8


class Campaign:
    def __init__(self, rig, kinds, seed, *, limit=MOVING_SECONDS):
        self.recoveries = defaultdict(list)
        self.intact = True  # the targets were right after every fault, if perhaps late
        self.during_first_copy = 0  # how many faults struck then
        self._failures = []
        self._rig = rig
        self._kinds = kinds
        self._chance = random.Random(seed)
        self._order = random.Random(seed)  # its own, so that the kinds do not depend on what each of them draws
        self._limit = limit

    def run(self, count, *, each_first=False, early=EARLY_FAULTS):
        """Returns what went wrong. It stops at the first fault that leaves the targets wrong or stuck.

        If the rig is holding its first copy back, the first `early` faults strike during it.
        """
        drawn = self._order.choices(self._kinds, [kind.weight for kind in self._kinds], k=count)
        first = self._order.sample(self._kinds, len(self._kinds)) if each_first else []
        fit = [kind for kind in self._kinds if kind.early and not kind.loses and self._rig.copying]
        opening = self._order.choices(fit, [kind.weight for kind in fit], k=min(early, count)) if fit else []
        for number, kind in enumerate([*opening, *first, *drawn][:count], 1):
            try:
                if number <= len(opening):
                    seconds, problems = self._strike_early(kind, last=number == len(opening))
                else:
                    seconds, problems = self._strike(kind)
            except AssertionError as stuck:
                seconds, problems = float("inf"), [str(stuck)]
            late = [f"not moving within {self._limit} s"] if seconds > self._limit else []
            verdict = "; ".join(problems + late) or "ok"
            figures = f"{seconds:5.1f} s  load {os.getloadavg()[0]:4.1f}"
            print(f"{time.strftime('%X')} {number:4} {kind.name:36} {figures}  {verdict}", flush=True)
            self.recoveries[kind.name].append(seconds)
            self._failures += [f"fault {number}, {kind.name}: {verdict}"] if late or problems else []
            if problems:
                self.intact = False
                break
        return self._failures

    def _strike_early(self, kind, *, last):
        """The targets can be compared only after the last of these faults, when the copy is let finish."""
        rig = self._rig
        self.during_first_copy += rig.is_in_first_copy()
        seconds = self._recover_from(kind)
        if not last:
            return seconds, []
        rig.finish_first_copy()
        return seconds, rig.problems()

    def _strike(self, kind):
        rig = self._rig
        if rig.copying:
            rig.finish_first_copy()
        rig.excuse(kind.loses or kind.splits)
        return self._recover_from(kind), rig.problems(after_loss=kind.loses, after_copy=kind.copies)

    def _recover_from(self, kind):
        """A fault that waits for the pipeline to move before it ends returns how long that took."""
        rig = self._rig
        rig.remember_redis()
        rig.await_load(self._chance.randint(1, 3))
        time.sleep(self._chance.random() * 0.06)  # at any moment between two transactions
        meanwhile = kind.strike(rig, self._chance) or 0
        ended = time.monotonic()
        rig.await_load(1)
        rig.catch_up()
        return max(meanwhile, time.monotonic() - ended)

    def finds_corruption(self):
        """Whether the checks fail when a balance is changed behind the pipeline's back. It spoils the rig."""
        rig = self._rig
        rig.excuse(False)
        rig.deployment.kill("scrub")
        with rig.load.paused():
            rig.deployment.catch_up()
            for server in rig.targets.values():
                with closing(server.connect()) as connection:
                    (cursor := connection.cursor()).execute(f"SELECT MIN(id) FROM {SCHEMA}.accounts")
                    cursor.execute(
                        f"UPDATE {SCHEMA}.accounts SET reserve = reserve + 1 WHERE id = %s", cursor.fetchone()
                    )
            looks = {watcher: watcher.looks + 2 for watcher in rig.watchers.values()}
            eventually(lambda: all(watcher.looks >= least for watcher, least in looks.items()))
            found = "\n".join(rig.problems())
        return all(f"{name}: accounts: 1 missing" in found and f"{name} showed a torn" in found for name in rig.targets)

    def summary(self):
        lines = [f"{'kind':36} count  median   worst"]
        everything = [seconds for each in self.recoveries.values() for seconds in each]
        for name, each in [*sorted(self.recoveries.items()), ("all", everything)]:
            lines.append(f"{name:36} {len(each):5} {statistics.median(each):5.1f} s {max(each):5.1f} s")
        lines += [f"{self.during_first_copy} of them struck during the first copy"] * bool(self.during_first_copy)
        looks = sum(watcher.looks for watcher in self._rig.watchers.values())
        return "\n".join([*lines, f"{self._rig.load.transactions} transactions, {looks} looks for torn ones"])
