"""What makes the stream's decoder stop, and parsers for the messages that it leaves to Python."""

import struct
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Committed:
    """A transaction has ended, and the caller should have a turn."""


@dataclass(frozen=True)
class Spill:
    """The open transaction's events have grown large, and should be taken."""


@dataclass(frozen=True)
class Unbound:
    """A row of this relation comes next. Call `bind`, and the row is read again."""

    oid: int


@dataclass(frozen=True)
class Misfit:
    """A row does not fit its binding. Call `bind`, and the row is read again."""

    oid: int
    null_at: int | None  # the place of a required column that holds NULL, if that is the cause


@dataclass(frozen=True)
class Message:
    """A logical message with the decoder's prefix."""

    content: bytes


@dataclass(frozen=True)
class Truncate:
    oids: tuple[int, ...]


class Field(NamedTuple):
    name: str
    type: int
    modifier: int


@dataclass(frozen=True)
class Relation:
    """How the rows of a table that follow are laid out."""

    oid: int
    fields: tuple[Field, ...]
    identity: frozenset[str]  # the columns that an old row has
    name: tuple[str, str]  # its schema's, and its own

    @classmethod
    def parse(cls, body: bytes) -> "Relation":
        """Parse what follows the message's type. Raises ValueError or struct.error if it is malformed."""
        (oid,), (schema, table, rest) = struct.unpack_from(">I", body), body[4:].split(b"\0", 2)
        (count,), at = struct.unpack_from(">H", rest, 1), 3
        fields, identity = [], set()
        for _ in range(count):
            end = rest.index(b"\0", at + 1)
            fields.append(Field(rest[at + 1 : end].decode(), *struct.unpack_from(">Ii", rest, end + 1)))
            if rest[at] & 1:
                identity.add(fields[-1].name)
            at = end + 9
        return cls(oid, tuple(fields), frozenset(identity), (schema.decode(), table.decode()))


Signal = Committed | Spill | Unbound | Misfit | Message | Truncate | Relation
