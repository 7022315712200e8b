from collections.abc import Container

from confluent_kafka import KafkaError, Message

from tailrace.routed import Frame

def distribute(
    messages: list[Message], queues: dict[tuple[str, int], tuple[list[int], list[bytes]]]
) -> tuple[int, list[KafkaError]]:
    """Append each message's offset and value to its partition's queue. Returns their bytes, and any errors."""

def in_order(values: list[bytes], first_seq: int, count: int) -> list[bytes]:
    """The events by seq, with fragments joined. Raises Corrupt unless they are exactly these seqs."""

def pack(events: list[bytes], unwanted: Container[int], followers: Container[int]) -> list[Frame]:
    """Each table's events in order. A cascade also keeps its place among the events of all `followers`.

    Of the `unwanted` tables only cascades are kept, since those reach further.
    """
