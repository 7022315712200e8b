"""The formats of feeds. Each reads one message, with its Kafka key, or raises `Malformed`."""

from datetime import tzinfo
from typing import Protocol

from tailrace_capture.feeds.formats.canal import Canal
from tailrace_capture.feeds.formats.debezium import Debezium
from tailrace_capture.feeds.formats.maxwell import Maxwell
from tailrace_capture.feeds.formats.ogg import GoldenGate
from tailrace_capture.feeds.said import Said


class Format(Protocol):
    def read(self, value: bytes, key: bytes | None) -> list[Said]: ...


def format_of(name: str, zone: tzinfo) -> Format:
    plain: dict[str, type[Format]] = {"debezium": Debezium, "canal": Canal, "maxwell": Maxwell}
    return GoldenGate(zone) if name == "ogg" else plain[name]()
