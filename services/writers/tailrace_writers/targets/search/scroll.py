"""Searches an index, and reads all its documents of one moment."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from tailrace_writers.api import Missing, TailraceError, Unavailable
from tailrace_writers.targets.search.client import Client

_KEEP = "5m"  # a scroll, between two of its requests


def every_hit(client: Client, alias: str, size: int) -> Iterator[Any]:
    refresh(client, alias)
    answer = search(client, alias, f"scroll={_KEEP}", {"size": size, "sort": ["_doc"]})
    try:
        while hits := whole(answer)["hits"]["hits"]:
            yield from hits
            answer = _scroll(client, alias, answer["_scroll_id"])
    finally:
        with suppress(TailraceError):
            client.call("DELETE", "_search/scroll", {"scroll_id": [answer.get("_scroll_id", "")]})


def _scroll(client: Client, alias: str, scroll_id: str) -> Any:
    try:
        return client.call("POST", "_search/scroll", {"scroll": _KEEP, "scroll_id": scroll_id})
    except Missing:
        raise Unavailable("target", f"the cluster has ended a search of {alias}") from None


def refresh(client: Client, name: str) -> None:
    """Let searches see every durable write."""
    whole(client.call("POST", f"{quote(name, safe='')}/_refresh"))


def search(client: Client, name: str, parameter: str, body: dict[str, Any]) -> Any:
    return client.call("POST", f"{quote(name, safe='')}/_search?allow_partial_search_results=false&{parameter}", body)


def whole(answer: Any) -> Any:
    """Return the answer, unless it lacks a shard's part."""
    if answer.get("timed_out") or answer["_shards"]["failed"]:
        raise Unavailable("target", "some shards of the index have not answered", "check the cluster's health")
    return answer
