"""Redis: reports, offsets, leases and the probes of `wait`. What is stale or gone is written again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tailrace import stored
from tailrace.errors import TailraceError, Unavailable
from tailrace.pipeline import Pipeline
from tailrace.reports import ServiceReport, TableReport
from tailrace.urls import Address

_TAKE_LEASE = """
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] and holder ~= ARGV[2] then return holder end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[3])
return ARGV[1]
"""


class Board:
    def __init__(self, pipeline: Pipeline) -> None:
        assert pipeline.redis is not None, "the command line fills in the private server"
        self._prefix = f"tailrace:{pipeline.name}:"
        self._address = Address.parse(pipeline.redis)
        try:
            self._redis: Any = redis.Redis.from_url(
                pipeline.redis, decode_responses=True, socket_timeout=3, retry=Retry(NoBackoff(), 1)
            )
        except ValueError:
            raise TailraceError("pipeline file", "redis is not a Redis URL", "write redis://host:6379/0") from None

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            raise Unavailable("redis", f"{self._address}: {error}", "check the URL, and that Redis is up") from None

    def ping(self) -> None:
        with self._faults():
            self._redis.ping()

    def take_lease(self, service: str, holder: str, seconds: float, instead_of: str = "") -> str:
        """Take or renew it, and return who has it. A lease only avoids duels: fences keep the data right."""
        with self._faults():
            key = f"{self._prefix}lease:{service}"
            return str(self._redis.eval(_TAKE_LEASE, 1, key, holder, instead_of, max(1, int(seconds * 1000))))

    def post(
        self, service: str, report: ServiceReport, tables: Mapping[int, TableReport | None], *, whole: bool
    ) -> str | None:
        """All at once. `tables` are the changed ones unless `whole`. Returns the report that this one replaced."""
        key = f"{self._prefix}tables:{service}"
        with self._faults():
            batch = self._redis.pipeline()
            batch.getset(f"{self._prefix}service:{service}", stored.dump(report))
            if whole:
                batch.delete(key)
            if present := {table_id: stored.dump(table) for table_id, table in tables.items() if table}:
                batch.hset(key, mapping=present)
            if gone := [table_id for table_id, table in tables.items() if not table]:
                batch.hdel(key, *gone)
            replaced: str | None = batch.execute()[0]
            return replaced

    def report(self, service: str) -> ServiceReport | None:
        with self._faults():
            text = self._redis.get(f"{self._prefix}service:{service}")
        return stored.load(ServiceReport, text) if text else None

    def tables(self, service: str) -> dict[int, TableReport]:
        with self._faults():
            texts = self._redis.hgetall(f"{self._prefix}tables:{service}")
        return {int(table_id): stored.load(TableReport, text) for table_id, text in texts.items()}

    # A probe asks capture for a mark that covers all that the source has committed by now.

    def probe(self, token: str) -> int | None:
        """Ask, or ask again if Redis has forgotten. Returns the mark's number once there is one."""
        with self._faults():
            if answer := self._redis.get(f"{self._prefix}probe:{token}"):
                return int(answer)
            self._redis.pipeline().sadd(f"{self._prefix}probes", token).expire(f"{self._prefix}probes", 10).execute()
        return None

    def take_probes(self) -> list[str]:
        with self._faults():
            return list(self._redis.spop(f"{self._prefix}probes", 100))

    def answer_probe(self, token: str, mark: int) -> None:
        with self._faults():
            self._redis.set(f"{self._prefix}probe:{token}", mark, ex=60)
