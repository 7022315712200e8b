"""Finds a pooler, such as PgBouncer in transaction mode, that does not keep a client on one server process.

There, settings and advisory locks would be left with other clients. A pooler does not tell its clients its mode, so it
is found by what it does, before anything is set.
"""

import selectors
from contextlib import closing, suppress
from typing import Any

import psycopg
from psycopg import pq

SECOND_SECONDS = 2.0  # in session mode, a second client waits while the pool is full
ROUNDS = 3


def shares_sessions(link: psycopg.Connection[Any], conninfo: str, seconds: float) -> bool:
    """Whether this client moves between server processes, or another client is given its process."""
    own = _process(link, seconds)
    if own == link.info.backend_pid:  # a pooler gives out numbers of its own
        return False
    with suppress(psycopg.Error), closing(psycopg.connect(conninfo)) as second:
        for _ in range(ROUNDS):
            if _process(second, SECOND_SECONDS) == own:
                return True
    return any(_process(link, seconds) != own for _ in range(ROUNDS))


def _process(link: psycopg.Connection[Any], seconds: float) -> int:
    """Return the id of the server process that answers. psycopg's own queries have no time limit."""
    raw, answers = link.pgconn, list[int]()
    raw.send_query(b"SELECT pg_catalog.pg_backend_pid()")
    with selectors.DefaultSelector() as selector:
        selector.register(raw.socket, selectors.EVENT_READ)
        while True:
            while raw.is_busy():
                if not selector.select(seconds):
                    raise psycopg.errors.ConnectionTimeout
                raw.consume_input()
            if (result := raw.get_result()) is None:
                return answers[0]
            if result.status != pq.ExecStatus.TUPLES_OK:
                raise psycopg.OperationalError(result.get_error_message())
            answers.append(int(result.get_value(0, 0) or 0))
