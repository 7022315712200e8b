"""Turns rows and events into Python objects, for writers that have no kernel of their own."""

cimport cython
from cpython.datetime cimport date_new, datetime_new, import_datetime, timedelta_new
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from tailrace._bytes cimport Reader, left, read_blob, read_byte, read_little, read_long, reader
from tailrace._envelope cimport BRANCH_NULL, BRANCH_RAW, BRANCH_VALUE, Head, read_head
from tailrace_writers.kernel.fold cimport Batch, Change

from datetime import UTC
from decimal import MAX_PREC, Context, Decimal

from tailrace.wire.envelope import Origin
from tailrace.errors import Corrupt
from tailrace.wire.events import Op, is_decimal
from tailrace.model.position import LogPosition
from tailrace.model.table import BINARY, TEXTUAL, Kind
from tailrace.wire.values import RawText
from tailrace_writers.kernel.codecs import UNCHANGED, ambiguous_key, not_a_number

import_datetime()

cdef enum:
    LONG, BOOLEAN, FLOAT, DOUBLE, TEXT, BYTES, DECIMAL, UNSIGNED, BITS, NUMBER, DATE, DATETIME, TIMESTAMP, TIME

cdef int64_t DAY = 86_400_000_000
cdef object EXACT = Context(prec=MAX_PREC)
cdef object NAN = Decimal("NaN")
cdef tuple OPS = tuple(Op)
cdef dict AS_AVRO = {DECIMAL: BYTES, UNSIGNED: BYTES, BITS: BYTES, NUMBER: TEXT, DATE: LONG, DATETIME: LONG,
                     TIMESTAMP: LONG, TIME: LONG}
cdef dict CODECS = {
    Kind.INTEGER: LONG, Kind.YEAR: LONG, Kind.BOOLEAN: BOOLEAN, Kind.FLOAT: FLOAT, Kind.DOUBLE: DOUBLE,
    Kind.DECIMAL: DECIMAL, Kind.BIT: BITS, Kind.NUMBER: NUMBER, Kind.DATE: DATE, Kind.DATETIME: DATETIME,
    Kind.TIMESTAMP: TIMESTAMP, Kind.TIME: TIME, Kind.JSON: TEXT,
    **dict.fromkeys(TEXTUAL, TEXT), **dict.fromkeys(BINARY, BYTES),
}


cdef inline bytes blob(Reader* r):
    cdef Reader part = read_blob(r)
    return (<const char*>part.at)[:left(&part)]


cdef inline str text(Reader* r):
    cdef Reader part = read_blob(r)
    try:
        return PyUnicode_DecodeUTF8(<const char*>part.at, left(&part), NULL)
    except UnicodeDecodeError:
        raise Corrupt() from None


cdef object moment(int64_t count, int codec):
    """Days become a date as in Howard Hinnant's `civil_from_days`."""
    cdef int64_t days = count, rest = 0, of_era, year, of_year, month
    if codec != DATE:
        days, rest = count // DAY, count % DAY
        if rest < 0:
            days, rest = days - 1, rest + DAY
    if codec == TIME:
        return timedelta_new(days, rest // 1_000_000, rest % 1_000_000)
    if not -719_162 <= days <= 2_932_896:  # the years 1 to 9999
        raise Corrupt()
    of_era = (days + 719_468) % 146_097
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (365 * year + year // 4 - year // 100)
    month = (5 * of_year + 2) // 153
    year += (days + 719_468) // 146_097 * 400 + (month >= 10)
    days = of_year - (153 * month + 2) // 5 + 1
    month += 3 if month < 10 else -9
    if codec == DATE:
        return date_new(year, month, days)
    return datetime_new(
        year, month, days, rest // 3_600_000_000, rest // 60_000_000 % 60, rest // 1_000_000 % 60, rest % 1_000_000,
        UTC if codec == TIMESTAMP else None,
    )


@cython.final
cdef class Decoder:
    cdef bytes codecs
    cdef tuple columns, names, convert, irregular, key, treated
    cdef bint only_key, nan

    def __cinit__(
        self, table, *, bint named=False, bint avro=False, bint key=False, bint nan=False, convert=None, irregular=None
    ):
        self.nan = nan
        codecs = [
            UNSIGNED if column.type.kind is Kind.INTEGER and is_decimal(column.type) else CODECS[column.type.kind]
            for column in table.columns
        ]
        self.codecs = bytes([AS_AVRO.get(codec, codec) if avro else codec for codec in codecs])
        self.columns, self.key, self.only_key = tuple(table.columns), tuple(table.key), key
        self.names = tuple([column.name for column in table.columns]) if named else None
        treated = [not key or not table.key or column.id in table.key for column in table.columns]
        self.treated = tuple(treated)
        self.convert = tuple([convert(c) if convert and treat else None for c, treat in zip(table.columns, treated)])
        self.irregular = tuple([irregular if treat else None for treat in treated])

    def rows(self, Batch batch not None, *, bint removed, bint present):
        cdef Change* change
        cdef Reader r
        cdef size_t i
        cdef int64_t _
        cdef list rows = []
        for i in range(batch.size):
            change = &batch.changes[i]
            if present if change.row.count > 0 else removed:
                r = reader(change.row.at, change.row.size)
                row = self.row(&r, self.only_key)
                for _ in range(max(change.row.count, -change.row.count)):
                    rows.append(row)
        return rows

    def events(self, Batch batch not None, type make not None):
        cdef bytes payload
        cdef Reader rest, r, source, last = reader(NULL, 0)
        cdef Head head
        cdef list events = []
        origin = None
        for payload in batch.payloads:
            rest = reader(<const char*>payload, len(payload))
            while left(&rest):
                r = read_blob(&rest)
                head = read_head(&r)
                link = read_long(&r)
                read_byte(&r)  # foreign_key_checks
                read_blob(&r)  # table
                source = r
                for _ in range(2):  # transaction and commit time, log and offset
                    read_blob(&r)
                    read_long(&r)
                source.end = r.at
                if origin is None or left(&source) != left(&last) or memcmp(source.at, last.at, left(&last)):
                    last = source  # the events of one transaction share it
                    origin = Origin(text(&source), read_long(&source), LogPosition(text(&source), read_long(&source)))
                if read_long(&r):  # problem
                    read_blob(&r)
                    read_blob(&r)
                absent = blob(&r)
                unchanged = blob(&r)
                before = self.row(&r, True) if read_long(&r) else None
                after = self.row(&r, True) if read_long(&r) else None
                if r.failed or not 0 <= head.op < len(OPS):
                    raise Corrupt()
                if unchanged and after is not None:
                    after = self.marked(after, int.from_bytes(unchanged, "little"))
                unknown = int.from_bytes(absent, "little") if absent else 0
                events.append(tuple.__new__(make, (head.seq, OPS[head.op], before, after, origin, link, unknown)))
        return events

    cdef object marked(self, row, unchanged):
        """Put UNCHANGED in the columns that have a bit."""
        values = row if self.names is None else row.values()
        values = [UNCHANGED if unchanged >> place & 1 else value for place, value in enumerate(values)]
        return tuple(values) if self.names is None else dict(zip(self.names, values))

    cdef object row(self, Reader* r, bint identifies):
        """`identifies`: the writer finds the row by these values of its key, so they must be unambiguous."""
        cdef const uint8_t* codecs = self.codecs
        cdef Py_ssize_t i
        cdef int64_t branch
        cdef list values = []
        cdef dict named = {} if self.names is not None else None
        for i in range(len(self.codecs)):
            branch = read_long(r)
            if branch == BRANCH_VALUE:
                value = self.value(r, codecs[i], i)
                if self.convert[i] is not None:
                    value = self.convert[i](value)
            elif branch == BRANCH_RAW and self.columns[i].type.kind is Kind.DECIMAL:
                value = self.decimal_nan(r, i)
            elif branch == BRANCH_RAW:
                value = RawText(blob(r), text(r) if read_long(r) else None) if codecs[i] == TEXT else text(r)
                if self.irregular[i] is not None:
                    raw, value = value, self.irregular[i](self.columns[i], value)
                    if identifies and codecs[i] == TEXT and self.columns[i].id in self.key and value == raw.text:
                        if raw.data or "" in self.columns[i].type.labels:
                            raise ambiguous_key(self.columns[i])
            elif branch == BRANCH_NULL:
                value = None
            else:
                raise Corrupt()
            if named is None:
                values.append(value)
            else:
                named[self.names[i]] = value
        if r.failed:
            raise Corrupt()
        return tuple(values) if named is None else named

    cdef object decimal_nan(self, Reader* r, Py_ssize_t place):
        if blob(r) != b"NaN" or read_long(r):
            raise Corrupt()
        if self.treated[place] and not self.nan:
            raise not_a_number(self.columns[place])
        return NAN if self.convert[place] is None else self.convert[place](NAN)

    cdef object value(self, Reader* r, int codec, Py_ssize_t place):
        cdef uint32_t four
        cdef uint64_t eight
        cdef float single
        cdef double wide
        if codec == LONG:
            return read_long(r)
        if codec == TEXT:
            return text(r)
        if codec == BYTES:
            return blob(r)
        if codec >= DATE:
            return moment(read_long(r), codec)
        if codec == FLOAT:
            four = <uint32_t>read_little(r, 4)
            memcpy(&single, &four, 4)
            return single
        if codec == DOUBLE:
            eight = read_little(r, 8)
            memcpy(&wide, &eight, 8)
            return wide
        if codec == BOOLEAN:
            return read_byte(r) != 0
        if codec == NUMBER:
            return Decimal(text(r))
        whole = int.from_bytes(blob(r), "big", signed=codec != BITS)
        return Decimal(whole).scaleb(-self.columns[place].type.scale, EXACT) if codec == DECIMAL else whole
