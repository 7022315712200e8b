from collections.abc import Container, Sequence

from confluent_kafka import KafkaError, Message

from tailrace.wire.routed import Frame

def distribute(
    messages: list[Message], queues: dict[tuple[str, int], tuple[list[int], list[bytes]]]
) -> tuple[int, list[KafkaError]]:
    """Append each message's offset and value to its partition's queue. Return their size, and any errors."""

def in_order(values: list[bytes], first_seq: int, count: int) -> list[bytes]:
    """Return the events by seq, with fragments joined and bundles opened.

    Raise Corrupt unless they are exactly these seqs.
    """

def pack(events: list[bytes], unwanted: Container[int], followers: Container[int]) -> tuple[list[Frame], list[int]]:
    """Pack each table's events into frames, in order. Return those, and the ids of the tables that lost events.

    A cascade also keeps its place among the events of all `followers`. Of the `unwanted` tables only cascades are kept,
    since those reach further.
    """

def scatter(frame: Frame, wires: Sequence[int], key: Sequence[int], channels: int) -> list[tuple[int, Frame]]:
    """Split a frame among the channels by its keys' bytes. `key` holds the positions of the key's columns."""

def count_spanning(events: list[bytes], channels: dict[int, int]) -> tuple[int, int, dict[tuple[int, int], int]]:
    """Count the transactions, those that span channels, and how often each pair of tables was the reason.

    `channels` has each table's channel. Other tables, and copied rows, do not count.
    """
