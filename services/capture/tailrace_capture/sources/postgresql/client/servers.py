"""Chooses which of the source's servers to read."""

from contextlib import closing, suppress
from functools import partial

from tailrace.config.pipeline import Pipeline
from tailrace.errors import TailraceError, Unavailable
from tailrace.net.urls import Address
from tailrace.runtime.threads import in_background
from tailrace_capture.sources.postgresql.client.connection import Connection, Server

OLDEST = 14


def answering(pipeline: Pipeline) -> dict[int, Server]:
    """Return the servers that answer, by their places among the URLs. If none does, raise the first one's error."""
    futures = [in_background(partial(_server_at, Address.parse(url))) for url in pipeline.source.urls]
    found = {}
    for place, future in enumerate(futures):
        with suppress(TailraceError):
            found[place] = future.result()
    return found or {0: futures[0].result()}


def primary(pipeline: Pipeline, *, any_run: bool = False) -> Connection:
    """Return a connection that is pinned to the primary. Of two primaries, the one on the later timeline is the new."""
    place, server = min(answering(pipeline).items(), key=lambda each: (each[1].is_standby, -each[1].timeline))
    address = Address.parse(pipeline.source.urls[place])
    if server.version < OLDEST:
        raise TailraceError("source", f"{address} is PostgreSQL {server.version}", f"use {OLDEST} or later")
    if server.is_standby:
        raise Unavailable("source", f"{address} is a standby", "name the primary in source.url, or promote this one")
    return Connection(address, server.any_run if any_run else server)


def _server_at(address: Address) -> Server:
    with closing(Connection(address)) as connection:
        return connection.server
