"""Reads a target all the time, looking for a part of a transaction."""

import threading
from contextlib import closing, suppress

import psycopg
import pymysql

from chaos.workload import SCHEMA
from tailrace.runtime.threads import in_background

PAUSE_SECONDS = 0.1


class Watcher:
    """`sums` selects sums that must be 0. With two-phase commit, `prepared` selects the transactions in doubt."""

    def __init__(self, server, sums, prepared, *, excused):
        self.looks = 0
        self.torn = []
        self.excused = excused  # tables promise nothing until they are copied, at first or after a loss
        self._server = server
        self._sums = sums
        self._prepared = prepared
        self._stop = threading.Event()
        self._running = in_background(self._watch)

    def close(self):
        self._stop.set()
        self._running.result()

    def _watch(self):
        while not self._stop.wait(PAUSE_SECONDS):
            with suppress(pymysql.Error, psycopg.Error), closing(self._server.connect()) as connection:
                while not self._stop.wait(PAUSE_SECONDS):
                    if not self.excused:
                        self._look(connection.cursor())

    def _look(self, cursor):
        def read(sql):
            cursor.execute(sql)
            return list(cursor.fetchall())

        sums = f"{self._sums}, (SELECT SUM(balance) FROM {SCHEMA}.savings)"
        [seen] = read(sums)
        *within, across, _ = seen
        # Channels commit a moment apart. With none in doubt and nothing moving, they must agree.
        if across and self._prepared and (read(self._prepared) or read(sums) != [seen]):
            across = 0
        self.looks += 1
        if any(value != 0 for value in (*within, across)) and not self.excused:
            self.torn.append(seen)
