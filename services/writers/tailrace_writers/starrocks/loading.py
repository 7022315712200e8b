"""Stream Load. HTTP 200 says nothing: a load counts once its label is visible, with every row in it."""

import re
from fnmatch import fnmatchcase
from hashlib import sha256
from itertools import count
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from tailrace_writers.api import Blocked, Missing, Refused, RefusedRow, TableName, TailraceError, Unavailable
from tailrace_writers.starrocks.frontend import Frontend, polling
from tailrace_writers.starrocks.names import placed, quoted
from tailrace_writers.starrocks.options import StarRocksOptions
from tailrace_writers.web import Web, basic

LOAD_SECONDS = 600
RETRY_SECONDS = 10.0

_HEADERS = {
    "Expect": "100-continue",
    "format": "json",
    "strip_outer_array": "true",
    "ignore_json_size": "true",
    "strict_mode": "true",
    "max_filter_ratio": "0",
    "timezone": "+00:00",
    "timeout": str(LOAD_SECONDS),
}
_REDIRECTS = 3
# A failure has no code. Its message can quote a row, so it is matched and never passed on.
_OF_A_ROW = re.compile("filtered rows|data quality error|primary key size exceed", re.IGNORECASE)
_VERSIONS = re.compile("too many (tablet )?versions|compaction score", re.IGNORECASE)
_DENIED = re.compile("access denied", re.IGNORECASE)


class Loader:
    def __init__(self, frontend: Frontend, options: StarRocksOptions, owner: str) -> None:
        address, (user, password) = frontend.address, options.login(frontend.address)
        self._frontend, self._owner = frontend, owner
        self._web = Web(str(address), options.context(by_default=False), basic(user or "root", password))
        self._origin = self._web.origin(address.host, options.http_port)
        self._named = [address.host, *options.backends]
        self._cluster: set[str] = set()
        self._redirects = True

    def close(self) -> None:
        self._web.close()

    def check(self, name: TableName) -> None:
        """That the HTTP port answers."""
        self._ask("GET", f"/api/{quote(placed(name).schema)}/get_load_state?label=tailrace_check", None, {})

    def load(self, name: TableName, columns: list[str], body: bytes, rows: int, seq: int) -> None:
        """`seq` is the last of these rows'."""
        label = self._free_label(name, seq, body)
        listed = ",".join([*map(quoted, columns), "__op"]).encode().decode("latin-1")  # a header is sent as Latin-1
        for _ in polling(RETRY_SECONDS):
            try:
                answer = self._put(name, body, {**_HEADERS, "label": label, "columns": listed})
            except Unavailable as error:
                answer, trouble = {}, TailraceError(error.side, error.cause, error.remedy)
            else:
                trouble = _trouble(answer, label)
            if answer.get("Status") in ("Success", "Publish Timeout"):
                _count(answer, rows, label)
            if answer.get("Status") == "Success":
                return
            if isinstance(trouble, Refused):
                raise trouble
            if not self._frontend.exists(name):
                raise Missing("target", f"{name} is no longer in the target")
            if self._outcome(name, label) == "VISIBLE":
                return
        raise (Blocked if answer.get("Status") == "Fail" else Unavailable)("target", trouble.cause, trouble.remedy)

    def _free_label(self, name: TableName, seq: int, body: bytes) -> str:
        """The same rows get the same label, so a predecessor's load of them is waited for. But that it once succeeded
        proves nothing: the table may have been emptied since, or been given older rows by a replay.
        """
        digest = sha256("\0".join([self._owner, *name, ""]).encode() + body).hexdigest()[:32]
        labels = (f"tailrace_{seq}_{digest}_{number}" for number in count())
        return next(label for label in labels if self._outcome(name, label) != "VISIBLE")

    def _outcome(self, name: TableName, label: str) -> str:
        path = f"/api/{quote(placed(name).schema)}/get_load_state?label={label}"
        for _ in polling(LOAD_SECONDS + 60):
            answer = self._ask("GET", path, None, {})
            if "state" not in answer:
                if not self._frontend.exists(name):
                    raise Missing("target", f"{name} is no longer in the target")
                raise Unavailable("target", f"{self._web.server} cannot tell the state of the load {label}")
            if answer["state"] in ("VISIBLE", "ABORTED", "UNKNOWN"):
                return str(answer["state"])
        raise Unavailable("target", f"the load {label} is still {answer['state']}", "check the backends")

    def _put(self, name: TableName, body: bytes, headers: dict[str, str]) -> dict[str, Any]:
        """A frontend redirects without reading a body, and hangs up. So it is asked with none."""
        path, origin = "/api/{}/{}/_stream_load".format(*map(quote, placed(name))), self._origin
        if self._redirects:
            unlabelled = {key: value for key, value in headers.items() if key != "label"}
            reply = self._web.send("PUT", origin + path, b"", unlabelled, 60)
            if reply.status == 307:
                origin = self._trusted(reply.location)
            elif (answer := _parsed(reply.body)).get("Status", "FAILED") == "FAILED":
                return answer
            else:  # a backend has answered, by way of a proxy
                self._redirects = False
        return self._ask("PUT", path, body, headers, origin)

    def _ask(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], origin: str = ""
    ) -> dict[str, Any]:
        for _ in range(_REDIRECTS):
            reply = self._web.send(method, (origin or self._origin) + path, body, headers, LOAD_SECONDS + 60)
            if reply.status != 307:
                break
            origin = self._trusted(reply.location)
        if answer := _parsed(reply.body):
            return answer
        cause = f"{self._web.server} does not answer as StarRocks does (HTTP {reply.status})"
        raise Unavailable("target", cause, "check the option http_port")

    def _trusted(self, location: str) -> str:
        """The password and the rows go only to the cluster's own hosts."""
        place = urlsplit(location)
        host = place.hostname or ""
        if host not in self._cluster and not any(fnmatchcase(host, pattern.lower()) for pattern in self._named):
            self._cluster = self._frontend.hosts()
            if host not in self._cluster:
                cause = f"a load is redirected to {host}, which the cluster does not list for this user"
                raise Refused("target", cause, "if it is a backend, name it in the option `backends`")
        if place.scheme != self._web.scheme:
            cause = f"a load is redirected from {self._web.scheme} to {place.scheme}"
            raise Refused("target", cause, "point http_port at a proxy that follows redirects, or change `tls`")
        return self._web.origin(host, place.port or (443 if place.scheme == "https" else 80))


def _parsed(body: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(body.decode(errors="replace"), type=dict[str, Any])
    except msgspec.DecodeError:
        return {}


def _count(answer: dict[str, Any], rows: int, label: str) -> None:
    loaded, *left_out = (answer.get(f"Number{which}Rows") for which in ("Loaded", "Filtered", "Unselected"))
    if loaded != rows or any(left_out):
        raise Refused("target", f"the load {label} has taken {loaded} of {rows} rows", "run `tailrace recopy`")


def _trouble(answer: dict[str, Any], label: str) -> TailraceError:
    message = str(answer.get("Message") or answer.get("msg"))
    if answer.get("Status") == "Fail" and (answer.get("NumberFilteredRows") or _OF_A_ROW.search(message)):
        remedy = "correct the row, or the table in the target; the backend's error log has the reason"
        return RefusedRow("target", "a row does not fit its table in StarRocks", remedy)
    if _DENIED.search(message):
        return Refused("target", "the user may not load this table", "grant INSERT on it, and run `tailrace resume`")
    if _VERSIONS.search(message):
        return TailraceError("target", "loads have outrun the table's compaction", "lengthen the target's `flush`")
    status = answer.get("Status") or answer.get("status")
    return TailraceError("target", f"a load has ended as {status}", f"look for {label} in the cluster's logs")
