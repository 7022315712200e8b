"""Redis: reports, offsets, leases and the probes of `wait`. What is stale or gone is written again."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from tailrace.config.pipeline import Pipeline
from tailrace.config.plan import Plan
from tailrace.model.table import TableName
from tailrace.net import redis_login
from tailrace.runtime.bindings import Binding
from tailrace.runtime.proofs import Proof, ScrubRecord
from tailrace.runtime.reports import Description, SchemaChange, ServiceReport, TableReport, rank
from tailrace.runtime.verify_summary import LastVerify
from tailrace.wire import versioned_json

MOST_CHANGES = 200
ROWS_ONLY = "rows:"  # begins the token of a probe that does not wait for copies

T = TypeVar("T")

# Each member's value is when it came and when its lease ends, by Redis's clock.
_JOIN = """
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local members, entries, came = {}, redis.call('HGETALL', KEYS[1]), now
for i = 1, #entries, 2 do
  local since, ends = string.match(entries[i + 1], '(%d+) (%d+)')
  if tonumber(ends) < now then redis.call('HDEL', KEYS[1], entries[i])
  elseif entries[i] == ARGV[1] then came = tonumber(since)
  else table.insert(members, since .. ' ' .. entries[i]) end
end
redis.call('HSET', KEYS[1], ARGV[1], string.format('%.0f %.0f', came, now + ARGV[2]))
table.insert(members, string.format('%.0f ', came) .. ARGV[1])
return members
"""


class StatusStore:
    def __init__(self, pipeline: Pipeline) -> None:
        assert pipeline.redis is not None, "the command line fills in the private server"
        self._prefix = f"tailrace:{pipeline.name}:"
        self._first, self._address = redis_login.connect(pipeline.redis)

    @cached_property
    def _redis(self) -> Any:
        """The client. Use it inside `_faults`."""
        return redis_login.follow_cluster(self._first)

    def _faults(self) -> AbstractContextManager[None]:
        return redis_login.faults(self._address)

    def ping(self) -> None:
        with self._faults():
            self._redis.ping()

    def try_posting(self) -> None:
        """Raise what `post` would raise if its two keys cannot be in one transaction, without writing them."""
        with self._faults():
            batch = self._redis.pipeline(transaction=True)
            batch.get(self._report_key("capture", 0)).hlen(self._tables_key("capture", 0)).execute()

    def _report_key(self, service: str, slot: int) -> str:
        return f"{self._prefix}service:{service}:{slot}"

    def _tables_key(self, service: str, slot: int) -> str:
        """A cluster places a key by its part in braces, so there the tables go wherever their report is."""
        if redis_login.is_cluster(self._redis):
            return f"{self._prefix}tables:{{{self._report_key(service, slot)}}}"
        return f"{self._prefix}tables:{service}:{slot}"

    def join(self, service: str, member: str, seconds: float) -> list[str]:
        """Take or renew a lease. Returns all who have one, the earliest first."""
        with self._faults():
            members = self._redis.eval(_JOIN, 1, f"{self._prefix}members:{service}", member, round(seconds * 1000))
        return [entry.partition(" ")[2] for entry in sorted(members)]

    def leave(self, service: str, *members: str) -> None:
        with self._faults():
            self._redis.hdel(f"{self._prefix}members:{service}", *members)

    def leases(self) -> list[tuple[str, str]]:
        """Return each service and member whose lease has not run out."""
        start = f"{self._prefix}members:"
        keys = [key for key in self.stored_keys() if key.startswith(start)]
        with self._faults():
            now = self._redis.time()[0] * 1000
            held = [(key.removeprefix(start), *each) for key in keys for each in self._redis.hgetall(key).items()]
        return [(service, member) for service, member, times in held if int(times.split()[1]) >= now]

    def stored_keys(self) -> list[str]:
        with self._faults():
            return sorted(set(self._redis.scan_iter(f"{self._prefix}*", 1000)))

    def clear(self) -> None:
        if keys := self.stored_keys():
            with self._faults():
                self._redis.delete(*keys)

    def post(
        self, service: str, slot: int, report: ServiceReport, tables: Mapping[int, TableReport | None], *, whole: bool
    ) -> str | None:
        """Store a report and its tables atomically, and return the report that it replaced.

        `tables` are only the changed ones, unless `whole`.
        """
        with self._faults():
            key, batch = self._tables_key(service, slot), self._redis.pipeline(transaction=True)
            batch.getset(self._report_key(service, slot), versioned_json.dump(report))
            if whole:
                batch.delete(key)
            _change(batch, key, tables)
            replaced: str | None = batch.execute()[0]
            return replaced

    def report(self, service: str) -> ServiceReport | None:
        """Return the merged report of all the service's processes."""
        first = self._report(service, 0)
        return first and first.joined([self._report(service, slot) for slot in range(1, first.processes)])

    def _report(self, service: str, slot: int) -> ServiceReport | None:
        with self._faults():
            text = self._redis.get(self._report_key(service, slot))
        return versioned_json.load(ServiceReport, text) if text else None

    def tables(self, service: str) -> dict[int, TableReport]:
        """Return the service's table reports.

        Where two processes report on a table that is moving, the worse state counts. Until the service works again,
        the tables of a process that has left count too, since nobody else has reported on them.
        """
        found: dict[int, TableReport] = {}
        first = self._report(service, 0) or ServiceReport()
        for slot in range(max(first.processes, first.facts.processes)):
            with self._faults():
                texts = self._redis.hgetall(self._tables_key(service, slot))
            for table_id, text in texts.items():
                table: TableReport = _parsed(TableReport, text)
                found[int(table_id)] = max(table, found.get(int(table_id), table), key=lambda each: rank(each.state))
        return found

    def post_plan(self, plan: Plan) -> None:
        with self._faults():
            self._redis.set(f"{self._prefix}plan", versioned_json.dump(plan))

    def plan(self) -> Plan | None:
        with self._faults():
            text = self._redis.get(f"{self._prefix}plan")
        return versioned_json.load(Plan, text) if text else None

    def post_binding(self, part: str, binding: Binding) -> None:
        with self._faults():
            self._redis.hset(f"{self._prefix}bindings", part, versioned_json.dump(binding))

    def bindings(self) -> dict[str, Binding]:
        with self._faults():
            texts = self._redis.hgetall(f"{self._prefix}bindings")
        return {part: versioned_json.load(Binding, text) for part, text in texts.items()}

    def post_last_verify(self, last: LastVerify) -> None:
        with self._faults():
            self._redis.set(f"{self._prefix}verify", versioned_json.dump(last))

    def last_verify(self) -> LastVerify | None:
        with self._faults():
            text = self._redis.get(f"{self._prefix}verify")
        return versioned_json.load(LastVerify, text) if text else None

    def proofs(self, target: str) -> dict[int, Proof]:
        """Return the proofs by table id. Some may be from an earlier pipeline of this name."""
        return self._by_table(f"proofs:{target}", Proof)

    def post_proofs(self, target: str, proofs: Mapping[int, Proof | None]) -> None:
        self._post_by_table(f"proofs:{target}", proofs)

    def scrub_records(self, target: str) -> dict[int, ScrubRecord]:
        return self._by_table(f"scrub:{target}", ScrubRecord)

    def post_scrub_records(self, target: str, records: Mapping[int, ScrubRecord | None]) -> None:
        self._post_by_table(f"scrub:{target}", records)

    def _by_table(self, key: str, kind: type[T]) -> dict[int, T]:
        with self._faults():
            texts = self._redis.hgetall(self._prefix + key)
        return {int(i): _parsed(kind, text) for i, text in texts.items()}  # type: ignore[arg-type]

    def _post_by_table(self, key: str, entries: Mapping[int, object | None]) -> None:
        with self._faults():
            batch = self._redis.pipeline(transaction=True)
            _change(batch, self._prefix + key, entries)
            batch.execute()

    def post_schema_changes(self, changes: Sequence[SchemaChange]) -> None:
        key = f"{self._prefix}schema-changes"
        with self._faults():
            self._redis.pipeline(transaction=True).lpush(key, *map(versioned_json.dump, changes)).ltrim(
                key, 0, MOST_CHANGES - 1
            ).execute()

    def schema_changes(self) -> list[SchemaChange]:
        """Return the latest schema changes, newest first."""
        with self._faults():
            texts = self._redis.lrange(f"{self._prefix}schema-changes", 0, -1)
        return [versioned_json.load(SchemaChange, text) for text in texts]

    # Capture asks a writer what its target has of a feed's table.

    def description(self, target: str, name: TableName) -> Description | None:
        """Return the writer's description of a table, or ask for it and return None."""
        with self._faults():
            if answer := self._redis.get(f"{self._prefix}description:{target}:{json.dumps(name)}"):
                return versioned_json.load(Description, answer)
            self._redis.sadd(f"{self._prefix}undescribed:{target}", json.dumps(name))
        return None

    def take_undescribed(self, target: str) -> list[TableName]:
        with self._faults():
            return [
                TableName(*json.loads(name)) for name in self._redis.spop(f"{self._prefix}undescribed:{target}", 100)
            ]

    def describe(self, target: str, name: TableName, description: Description) -> None:
        with self._faults():
            self._redis.set(
                f"{self._prefix}description:{target}:{json.dumps(name)}", versioned_json.dump(description), ex=20
            )

    # A probe asks capture for a mark that covers all that the source has committed by now.

    def probe(self, token: str) -> int | None:
        """Ask for a mark, again if Redis has lost the request, and return its number once capture has answered."""
        with self._faults():
            if answer := self._redis.get(f"{self._prefix}probe:{token}"):
                return int(answer)
            self._redis.pipeline(transaction=True).sadd(f"{self._prefix}probes", token).expire(
                f"{self._prefix}probes", 10
            ).execute()
        return None

    def take_probes(self) -> list[str]:
        with self._faults():
            return list(self._redis.spop(f"{self._prefix}probes", 100))

    def answer_probe(self, token: str, mark: int) -> None:
        with self._faults():
            self._redis.set(f"{self._prefix}probe:{token}", mark, ex=60)


def _change(batch: Any, key: str, entries: Mapping[int, object | None]) -> None:
    """Set the entries of a hash by table id. None removes one."""
    if present := {table_id: versioned_json.dump(entry) for table_id, entry in entries.items() if entry}:
        batch.hset(key, mapping=present)
    if gone := [table_id for table_id, entry in entries.items() if not entry]:
        batch.hdel(key, *gone)


@lru_cache(maxsize=1 << 16)
def _parsed(kind: type, text: str) -> Any:
    """Parse a table's entry. It is cached, since most are the same from one read to the next."""
    return versioned_json.load(kind, text)
