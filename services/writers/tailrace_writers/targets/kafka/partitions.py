"""Keeps a row in its partition when its key's schema changes, so that its messages stay in order.

A key begins with a head that has the schema or its id, and Kafka's partitioner hashes that too.
"""

from collections.abc import Sequence

from confluent_kafka import murmur2

BY_KEY = -1  # leaves the choice to the client


class Partitions:
    def __init__(self, heads: Sequence[bytes], count: int) -> None:
        """`heads` are those that the topic's keys have had, oldest first."""
        self._first, self._later, self._count = heads[0], heads[1:], count

    def of(self, key: bytes | None) -> int:
        for head in self._later:
            if key and key.startswith(head):
                return murmur2(self._first + key[len(head) :], self._count)
        return BY_KEY
