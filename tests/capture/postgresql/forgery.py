"""Makes pgoutput's messages without a server. A row is a list of printed values, None for NULL, and UNCHANGED."""

import struct

UNCHANGED = object()


def begin(lsn, xid, microseconds=0):
    return b"B" + struct.pack(">QqI", lsn, microseconds, xid)


def commit(lsn, end):
    return b"C" + struct.pack(">BQQq", 0, lsn, end, 0)


def relation(oid, names, identity):
    fields = (bytes([name in identity]) + name.encode() + struct.pack(">BIi", 0, 25, -1) for name in names)
    return b"R" + struct.pack(">I", oid) + b"s\0t\0d" + struct.pack(">H", len(names)) + b"".join(fields)


def change(oid, old, new, *, full=False):
    """An insert is a `new` row with `old` False. An update that sends no old row has None there."""
    kind = b"I" if old is False else b"U" if new else b"D"
    rows = [(b"O" if full else b"K", old), (b"N", new)]
    return kind + struct.pack(">I", oid) + b"".join(mark + _row(row) for mark, row in rows if row)


def truncate(*oids):
    return b"T" + struct.pack(f">IB{len(oids)}I", len(oids), 0, *oids)


def message(prefix, content, *, transactional=True):
    return b"M" + struct.pack(">?Q", transactional, 0) + prefix + b"\0" + struct.pack(">I", len(content)) + content


def packet(body):
    """Wrap a message as the replication protocol does."""
    return b"w" + bytes(24) + body


def keepalive(end):
    return b"k" + struct.pack(">Qq?", end, 0, True)


def fetching(packets, last=0):
    """Return a stand-in for libpq's `get_copy_data`. Its result after the packets is `last`, which is -1 at the end."""
    rest = iter(packets)
    return lambda _: next(((len(each), memoryview(each)) for each in rest if each), (last, memoryview(b"")))


def _row(row):
    def field(value):
        return b"n" if value is None else b"u" if value is UNCHANGED else b"t" + struct.pack(">I", len(value)) + value

    return struct.pack(">H", len(row)) + b"".join(map(field, row))
