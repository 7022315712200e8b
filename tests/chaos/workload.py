"""A light load whose every transaction keeps some sums, so that a part of one shows."""

import random
import threading
from contextlib import contextmanager

from tailrace.runtime.threads import in_background

SCHEMA = "bank"
ROWS = 40
PAUSE_SECONDS = 0.06

# Each is 0 in every state that the source has had. Only the last spans channels.
SUMS = f"""SELECT
    (SELECT SUM(reserve) FROM {SCHEMA}.accounts),
    (SELECT SUM(place) - {ROWS * (ROWS + 1) // 2} FROM {SCHEMA}.seats),
    (SELECT SUM(amount) FROM {SCHEMA}.journal) - (SELECT SUM(balance) FROM {SCHEMA}.savings),
    (SELECT SUM(balance) FROM {SCHEMA}.accounts) + (SELECT SUM(balance) FROM {SCHEMA}.savings)"""


class Workload:
    """One session. Each kind of source has a subclass, with `_work` and the acts that are in its own dialect."""

    def __init__(self, seed):
        self.transactions = 0
        self.ddl_share = 0.03
        self._chance = random.Random(seed)
        self._turn = threading.RLock()
        self._stop = threading.Event()
        self._running = in_background(self._work)

    @contextmanager
    def paused(self):
        with self._turn:
            yield

    def check(self):
        if self._running.done():
            self._running.result()

    def close(self):
        self._stop.set()
        self._running.exception()

    def _acts(self):
        """Return each kind of transaction with its weight."""
        return {self._transfer: 0.6, self._swap: 0.2, self._touch: 0.15, self._fold: 0.01, self._alter: self.ddl_share}

    def _commit_one(self, connection, cursor):
        acts = self._acts()
        self._chance.choices(list(acts), list(acts.values()))[0](cursor)
        connection.commit()
        self.transactions += 1

    def _two(self):
        return self._chance.sample(range(1, ROWS + 1), 2)

    def _swap(self, cursor):
        cursor.execute("SELECT id, place FROM seats WHERE id IN (%s, %s)", self._two())
        (one, first), (other, second) = cursor.fetchall()
        for slot, place in ((one, 0), (other, first), (one, second)):
            cursor.execute(f"UPDATE seats SET place = {place} WHERE id = {slot}")

    def _fold(self, cursor):
        """Keeps the journal short."""
        cursor.execute("SELECT SUM(amount) FROM journal")
        [total] = cursor.fetchone()
        cursor.execute("DELETE FROM journal")
        cursor.execute(f"INSERT INTO journal VALUES ({total})")
