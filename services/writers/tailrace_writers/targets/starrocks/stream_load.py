"""Stream Load, by its transaction interface. A load counts once its label is visible, with every row in it.

No load of a killed, frozen or disconnected writer may commit after a later one. So each is a transaction, whose label
is recorded as an intent before any row is sent. A zombie cannot record one, and a successor first ends all that are
recorded. `merge_condition` would not do, since it does not guard deletes.
"""

import re
import secrets
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import msgspec

from tailrace.net.tls import is_loopback
from tailrace_writers.api import Blocked, Intents, Missing, Refused, RefusedRow, TableName, TailraceError, Unavailable
from tailrace_writers.sql.tables import OURS, digest
from tailrace_writers.targets.http import Unauthorized, Web, basic
from tailrace_writers.targets.starrocks.frontend import Frontend, polling
from tailrace_writers.targets.starrocks.names import placed, quoted
from tailrace_writers.targets.starrocks.options import StarRocksOptions

LOAD_SECONDS = 600
RETRY_SECONDS = 10.0

_HEADERS = {
    "format": "json",
    "strip_outer_array": "true",
    "ignore_json_size": "true",
    "strict_mode": "true",
    "max_filter_ratio": "0",
    "timezone": "+00:00",
    "timeout": str(LOAD_SECONDS),
}
_REDIRECTS = 3
_BACKENDS_CHECKED = 32
# A failure has no code. Its message can quote a row, so it is matched and never passed on.
_ROW_ERRORS = re.compile("filtered rows|data quality error|primary key size exceed", re.IGNORECASE)
_VERSIONS = re.compile("too many (tablet )?versions|compaction score", re.IGNORECASE)
_DENIED = re.compile("access denied", re.IGNORECASE)


class Load(NamedTuple):
    """The database and the table are named as the server has them."""

    database: str
    table: str
    label: str


class Loader:
    def __init__(self, frontend: Frontend, options: StarRocksOptions) -> None:
        address, (user, password) = frontend.address, options.login(frontend.address)
        self._frontend = frontend
        context = options.context(by_default=not is_loopback(address.host))
        self._web = Web(str(address), context, basic(user or "root", password))
        self._origin = self._web.origin(address.host, options.http_port)
        self._named = [address.host, *options.backends]
        self._cluster: set[str] = set()

    def close(self) -> None:
        self._web.close()

    def check(self, name: TableName) -> None:
        """Check that the HTTP port answers, and that a load can follow its redirects.

        The frontend takes the backends in turn. Each refuses to begin, as the table does not exist.
        """
        database, seen = placed(name).schema, set()
        self._ask("GET", f"/api/{quote(database)}/get_load_state?label=tailrace_check", None, {})
        for _ in range(_BACKENDS_CHECKED):
            absent = f"{OURS}_check_{secrets.token_hex(12)}"
            _, backend = self._transaction("begin", Load(database, absent, absent.lstrip("_")))
            if backend in seen:
                return
            seen.add(backend)

    def end_all(self, intents: Intents) -> None:
        """Roll back what an earlier writer has left open, and wait for what it has committed to become visible."""
        for key, body in intents.all().items():
            if self._end(msgspec.json.decode(body, type=Load)) == "UNKNOWN":
                # This eventually removes the intents of dropped tables.
                intents.record(key, None)

    def load(self, name: TableName, columns: list[str], body: bytes, rows: int, seq: int, intents: Intents) -> None:
        """Load the rows, of which `seq` is the highest seq."""
        headers = {**_HEADERS, "columns": _in_header(",".join([*map(quoted, columns), "__op"]))}
        for _ in polling(RETRY_SECONDS):
            load = Load(*placed(name), f"tailrace_{seq}_{secrets.token_hex(12)}")
            trouble: TailraceError
            try:
                answer = self._attempt(load, headers, body, rows, intents)
            except Unavailable as error:
                answer, trouble = {}, TailraceError(error.side, error.cause, error.remedy)
            except Refused as refusal:
                answer, trouble = {}, refusal
            else:
                trouble = _trouble(answer, load.label)
            if self._end(load) == "VISIBLE":
                return
            if not self._frontend.exists(name):
                raise Missing("target", f"{name} is no longer in the target")
            if isinstance(trouble, Refused):
                raise trouble
        raise (Blocked if answer.get("begun") else Unavailable)("target", trouble.cause, trouble.remedy)

    def _attempt(self, load: Load, headers: dict[str, str], body: bytes, rows: int, intents: Intents) -> dict[str, Any]:
        """Try one load, and return the last answer.

        The rows go to the backend that began it, as a frontend would not read them.
        """
        answer, backend = self._transaction("begin", load, headers)
        if answer.get("Status") != "OK":
            return answer
        intents.record(digest(load.database, load.table), msgspec.json.encode(load).decode())
        answer, _ = self._transaction("load", load, headers, body, backend)
        if answer.get("Status") == "OK":
            answer, _ = self._transaction("prepare", load)
        if answer.get("Status") == "OK":
            _count(answer, rows, load.label)
            answer, _ = self._transaction("commit", load)
        return answer | {"begun": True}

    def _end(self, load: Load) -> str:
        """End the load, and return its final state.

        One that cannot be rolled back yet is tried again until it times out.
        """
        for _ in polling(LOAD_SECONDS + 60):
            answer, _ = self._ask("GET", f"/api/{quote(load.database)}/get_load_state?label={load.label}", None, {})
            if "state" not in answer:
                if (load.database,) not in self._frontend.rows("SHOW DATABASES"):
                    return "UNKNOWN"
                raise Unavailable("target", f"{self._web.server} cannot tell the state of the load {load.label}")
            if answer["state"] in ("VISIBLE", "ABORTED", "UNKNOWN"):
                return str(answer["state"])
            if answer["state"] != "COMMITTED":
                with suppress(Refused, Unavailable):
                    self._transaction("rollback", load)
        raise Unavailable("target", f"the load {load.label} is still {answer['state']}", "check the backends")

    def _transaction(
        self, step: str, load: Load, more: dict[str, str] | None = None, body: bytes = b"", origin: str = ""
    ) -> tuple[dict[str, Any], str]:
        headers = {"Expect": "100-continue", "label": load.label, "db": load.database, "table": _in_header(load.table)}
        try:
            return self._ask(
                "PUT" if body else "POST", f"/api/transaction/{step}", body, headers | (more or {}), origin
            )
        except Unauthorized:  # a missing privilege; a wrong password also fails the request for the load's state
            return {"Status": "FAILED", "Message": "Access denied"}, origin

    def _ask(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], origin: str = ""
    ) -> tuple[dict[str, Any], str]:
        """Send a request, following redirects. Return the answer, and the origin that gave it."""
        for _ in range(_REDIRECTS):
            try:
                reply = self._web.send(method, (origin or self._origin) + path, body, headers, LOAD_SECONDS + 60)
            except Unavailable as error:
                if not origin:
                    raise
                raise Unavailable("target", f"{error.cause} at {origin}, where loads go", error.remedy) from None
            if reply.status != 307:
                break
            origin = self._trusted(reply.location)
        if answer := _parsed(reply.body):
            return answer, origin
        cause = f"{self._web.server} does not answer as StarRocks does (HTTP {reply.status})"
        raise Unavailable("target", cause, "check the option http_port")

    def _trusted(self, location: str) -> str:
        """Return a redirect's origin. The password and the rows may go only to the cluster's own hosts."""
        place = urlsplit(location)
        host = place.hostname or ""
        if host not in self._cluster and not any(fnmatchcase(host, pattern.lower()) for pattern in self._named):
            self._cluster = self._frontend.hosts()
            if host not in self._cluster:
                cause = f"a load is redirected to {host}, which the cluster does not list for this user"
                remedy = "if it is a backend, name it in the option `backends`, or grant the user OPERATE ON SYSTEM"
                raise Refused("target", cause, remedy)
        if place.scheme != self._web.scheme:
            cause = f"a load is redirected from {self._web.scheme} to {place.scheme}"
            raise Refused("target", cause, "point http_port at a proxy that follows redirects, or change `tls`")
        return self._web.origin(host, place.port or (443 if place.scheme == "https" else 80))


def _in_header(text: str) -> str:
    """A header is sent as Latin-1, and a backend reads it as UTF-8."""
    return text.encode().decode("latin-1")


def _parsed(body: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(body.decode(errors="replace"), type=dict[str, Any])
    except msgspec.DecodeError:
        return {}


def _count(answer: dict[str, Any], rows: int, label: str) -> None:
    loaded, *left_out = (answer.get(f"Number{which}Rows") for which in ("Loaded", "Filtered", "Unselected"))
    if loaded != rows or any(left_out):
        raise Refused(
            "target",
            f"the load {label} has taken {loaded} of {rows} rows",
            "run: tailrace recopy FILE TABLE --target TARGET",
        )


def _trouble(answer: dict[str, Any], label: str) -> TailraceError:
    message = str(answer.get("Message") or answer.get("msg"))
    if answer.get("NumberFilteredRows") or _ROW_ERRORS.search(message):
        remedy = "correct the row, or the table in the target; the backend's error log has the reason"
        return RefusedRow("target", "a row does not fit its table in StarRocks", remedy)
    if _DENIED.search(message):
        return Refused(
            "target",
            "the user may not load this table",
            "grant INSERT on the table, then run: tailrace resume FILE TARGET",
        )
    if _VERSIONS.search(message):
        return TailraceError(
            "target", "the table's compaction cannot keep up with the loads", "lengthen the target's `flush`"
        )
    status = answer.get("Status") or answer.get("status")
    return TailraceError("target", f"a load has ended as {status}", f"look for {label} in the cluster's logs")
