"""Filters a table's events and rewrites their images, Avro to Avro."""

from libc.stdint cimport uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memset

from tailrace._bytes cimport fail, left, put, put_blob, put_byte, put_long, read_blob, read_byte, read_long
from tailrace._bytes cimport reader, release, reserve, take
from tailrace._envelope cimport (
    BRANCH_NULL, BRANCH_RAW, BRANCH_VALUE, OP_CASCADE, OP_DELETE, OP_INSERT, OP_UNREADABLE, OP_UPDATE, read_details,
    skip_value
)
from tailrace.shaping._conversion cimport convert
from tailrace.shaping._sha256 cimport add_block, begin, finish
from tailrace.shaping._values cimport (
    BITS, BLOB, BOOLEAN, DECIMAL, DOUBLE, FLOAT, LONG, Wide, divide, form_of, is_absent, is_null, multiply_add,
    power_of_ten, print_moment, print_wide, put_decimal, read_double, read_wide
)
from tailrace.shaping.converter cimport Converter
from tailrace.shaping.filters cimport UNDECIDED, YES, Answer

from hashlib import sha256

from tailrace.errors import Corrupt, Refused
from tailrace.wire.events import wire_of
from tailrace.shaping.floats import float_text
from tailrace.shaping.treatments import REDACTED, text_width

cdef dict ACTIONS = {"keep": KEEP, "exclude": EXCLUDE, "hash": HASH, "sha256": HASH, "redact": REPLACE, "null": BLANK}


class Unfit(Exception):
    def __init__(self, place, event):
        self.place, self.event = place, event


cdef class RowShaper:
    def __cinit__(self, source, Filter filter, treatments, bytes secret not None, converters, constants):
        cdef Step* step
        cdef size_t place
        cdef bytes constant
        self.count = len(source.columns)
        self.steps = <Step*>calloc(self.count + 1, sizeof(Step))
        self.places = <size_t*>calloc(self.count + len(constants) + 1, sizeof(size_t))
        self.constants = <Reader*>calloc(self.count + len(constants) + 1, sizeof(Reader))
        self.owned = tuple(converters.values()), tuple(constants)
        if self.steps == NULL or self.places == NULL or self.constants == NULL:
            raise MemoryError
        self.types = tuple([column.type for column in source.columns])
        for place, (type, treatment) in enumerate(zip(self.types, treatments, strict=True)):
            step = &self.steps[place]
            step.action = ACTIONS.get(treatment, ROUND)
            step.form, step.wire, step.scale, step.width = form_of(type), wire_of(type), type.scale, text_width(type)
            step.keyed = treatment == "hash" and len(secret) != 0
            step.in_key = source.columns[place].id in source.key
            step.dropped = type.scale - treatment if step.action == ROUND else 0
            if source.columns[place].id in converters:
                step.conversion = &(<Converter?>converters[source.columns[place].id]).how
            if step.action != EXCLUDE:
                self.places[self.width] = place
                self.width += 1
        for constant in constants:
            self.constants[self.width] = reader(<const char*>constant, len(constant))
            self.places[self.width] = self.count
            self.width += 1
        put_text(&self.redacted, REDACTED.encode())
        self.filter, self.filtered, self.keyless = filter, filter is not None, not source.key
        self.inner = self.outer = begin()
        if secret:
            add_key(&self.inner, secret, 0x36)
            add_key(&self.outer, secret, 0x5C)

    def __dealloc__(self):
        free(self.steps)
        free(self.places)
        free(self.constants)
        release(&self.redacted)

    def payload(self, bytes payload not None, list dropped=None):
        cdef Reader events = reader(<const char*>payload, len(payload)), event = events, noted
        cdef Buffer out = Buffer(NULL, 0, 0, False)
        cdef Fate fate = PASSES
        cdef Workspace work
        memset(&work, 0, sizeof(work))
        work.lenient = dropped is not None
        try:
            with nogil:
                while left(&events) and fate != UNDECIDABLE and not (work.scratch.corrupt or work.scratch.unfit):
                    event = read_blob(&events)
                    fate = self.shape_event(&out, event, &work)
            noted = reader(work.dropped.data, work.dropped.size)
            while left(&noted):
                seq = read_long(&noted)
                dropped.append((seq, read_long(&noted)))
            close_workspace(&work)
            if out.failed:
                raise MemoryError
            if work.scratch.unfit:
                raise Unfit(work.scratch.unfit - 1, (<const char*>event.at)[:left(&event)])
            if fate == UNDECIDABLE:
                raise Refused(
                    "source", "a change leaves out columns that `where` needs",
                    "make the source send whole rows, then run: tailrace recopy FILE TABLE --target TARGET",
                )
            return (<const char*>out.data)[:out.size] if out.size else b""
        finally:
            release(&out)

    cdef Fate shape_event(self, Buffer* out, Reader r, Workspace* work) noexcept nogil:
        """One event of a frame. The version and the schema id stay the source's."""
        cdef Buffer* made = &work.event
        cdef const uint8_t* start = r.at
        cdef Event event
        cdef Details details
        cdef Reader middle
        cdef Fate fate
        cdef int64_t seq, copy
        cdef size_t link_at
        if read_byte(&r):
            fail(&r)
        take(&r, 4)  # the schema id
        seq = read_long(&r)
        read_long(&r)  # table_id
        read_long(&r)  # version
        made.size = 0
        put(made, start, r.at - start)
        event.op = read_long(&r)
        copy = read_long(&r)
        middle = r
        details = read_details(&r)
        if not self.read_images(&r, &details, &event, work):
            return VANISHES
        fate = self.judge(&event, work)
        unlink(out, work, details.link, fate)
        if fate != PASSES:
            return fate
        if work.lenient and not self.keyless:
            self.drop_unfit(event.before, -1, work)
            self.drop_unfit(event.after, seq, work)
        put_long(made, event.op)
        put_long(made, copy)
        link_at = made.size
        put_long(made, event.link)
        put_middle(made, middle)
        self.put_absent(made, event.before)
        self.put_absent(made, event.after)
        self.put_image(made, event.before, &work.scratch)
        self.put_image(made, event.after, &work.scratch)
        put_blob(out, made.data, made.size)
        if event.link == 1 and not made.failed:
            work.link_at = out.size - made.size + link_at
        return PASSES

    cdef void drop_unfit(self, Reader* row, int64_t seq, Workspace* work) noexcept nogil:
        """Make absent the values outside the key that do not fit, and note them unless `seq` is negative."""
        cdef size_t i, place
        for i in range(0 if row == NULL else self.width):
            place = self.places[i]
            if place == self.count or self.steps[place].conversion == NULL or self.steps[place].in_key:
                continue
            work.images.size = 0
            self.put_value(&work.images, i, row, &work.scratch)
            if work.scratch.unfit:
                work.scratch.unfit, row[place].end = 0, row[place].at
                if seq >= 0:
                    put_long(&work.dropped, seq)
                    put_long(&work.dropped, place)

    cdef bint read_images(self, Reader* r, const Details* details, Event* event, Workspace* work) noexcept nogil:
        """Fill in the event from what follows its details. If False, `close_workspace` will raise."""
        cdef Reader* cells = <Reader*>reserve(&work.cells, 2 * self.count * sizeof(Reader))
        if cells == NULL:
            return False
        event.link = details.link
        event.before = self.read_image(r, details.absent_before, cells)
        event.after = self.read_image(r, details.absent_after, cells + self.count)
        if r.failed or left(r) or not OP_INSERT <= event.op <= OP_UNREADABLE:
            work.scratch.corrupt = True
        return not work.scratch.corrupt

    cdef Reader* read_image(self, Reader* r, Reader absent, Reader* cells) noexcept nogil:
        cdef int64_t branch = read_long(r)
        cdef const uint8_t* start
        cdef uint8_t bits = 0
        cdef size_t i
        if branch != BRANCH_VALUE:
            if branch != BRANCH_NULL:
                fail(r)
            return NULL
        for i in range(self.count):
            if i % 8 == 0:
                bits = read_byte(&absent)  # zero, once an empty bitmap has run out
            start = r.at
            skip_value(r, self.steps[i].wire)
            cells[i] = reader(start, 0 if bits >> i % 8 & 1 else r.at - start)
        return cells

    cdef Fate judge(self, Event* event, Workspace* work) noexcept nogil:
        """Make the event what it is to the rows within the filter. No image of a row outside it stays."""
        cdef Answer answer
        if event.op == OP_UNREADABLE:
            return PASSES
        if event.op == OP_CASCADE:  # without one of its columns, it would match other rows
            return VANISHES if self.touches_altered(event.before) or self.touches_altered(event.after) else PASSES
        if self.filtered and event.before != NULL:
            answer = self.filter.test(event.before, &work.scratch)
            if answer != YES and answer != UNDECIDED:
                event.before, event.link = NULL, 0
                if event.op == OP_UPDATE:
                    event.op = OP_INSERT
        if self.filtered and event.after != NULL:
            answer = self.filter.test(event.after, &work.scratch)
            if answer == UNDECIDED:
                return UNDECIDABLE
            if answer != YES:
                if event.op != OP_UPDATE:
                    return VANISHES
                if event.before == NULL:
                    event.before = self.key_alone(event.after)
                event.op, event.after = OP_DELETE, NULL
        if event.before == NULL:
            return VANISHES if event.after == NULL else PASSES
        if self.keyless and event.op == OP_UPDATE and event.after != NULL and self.looks_alike(event, &work.scratch):
            return VANISHES
        return PASSES

    cdef Reader* key_alone(self, Reader* row) noexcept nogil:
        cdef size_t i
        for i in range(self.count):
            if not self.steps[i].in_key:
                row[i].end = row[i].at
        return row

    cdef bint touches_altered(self, const Reader* row) noexcept nogil:
        cdef size_t i
        for i in range(0 if row == NULL else self.count):
            if self.steps[i].action != KEEP and not is_absent(row[i]):
                return True
        return False

    cdef bint looks_alike(self, const Event* event, Scratch* scratch) noexcept nogil:
        """Whether the two images are whole and equal once they are shaped."""
        cdef Buffer* both = &scratch.other
        cdef size_t size, i
        for i in range(self.width):
            both.size = 0
            self.put_value(both, i, event.before, scratch)
            size = both.size
            self.put_value(both, i, event.after, scratch)
            if not size or both.size != 2 * size or memcmp(both.data, both.data + size, size):
                return False
        return True

    cdef void put_absent(self, Buffer* out, const Reader* row) noexcept nogil:
        cdef size_t size = (self.width + 7) // 8, i
        cdef uint8_t* bits = NULL
        for i in range(0 if row == NULL else self.width):
            if self.places[i] < self.count and is_absent(row[self.places[i]]):
                if bits == NULL:
                    put_long(out, size)
                    bits = reserve(out, size)
                    if bits == NULL:
                        return
                    memset(bits, 0, size)
                    out.size += size
                bits[i >> 3] |= 1 << (i & 7)
        if bits == NULL:
            put_long(out, 0)

    cdef void put_image(self, Buffer* out, const Reader* row, Scratch* scratch) noexcept nogil:
        cdef size_t start, i
        put_long(out, BRANCH_NULL if row == NULL else BRANCH_VALUE)
        for i in range(0 if row == NULL else self.width):
            start = out.size
            self.put_value(out, i, row, scratch)
            if out.size == start:
                put_long(out, BRANCH_NULL)

    cdef void put_value(self, Buffer* out, size_t column, const Reader* row, Scratch* scratch) noexcept nogil:
        """One column of the shaped row, with its union branch; nothing if it is absent."""
        cdef size_t place = self.places[column], start = out.size
        cdef const Conversion* how = self.steps[place].conversion
        cdef Reader cell
        if place == self.count:
            put(out, self.constants[column].at, left(&self.constants[column]))
            return
        cell = row[place]
        if how == NULL or is_absent(cell):
            self.put_treated(out, place, cell, scratch)
            return
        if self.steps[place].action != KEEP:
            scratch.converted.size = 0
            self.put_treated(&scratch.converted, place, cell, scratch)
            cell = reader(scratch.converted.data, scratch.converted.size)
        if not convert(out, how, cell, &scratch.one):
            out.size, scratch.unfit = start, scratch.unfit or place + 1
            put_long(out, BRANCH_NULL)

    cdef void put_treated(self, Buffer* out, size_t place, Reader cell, Scratch* scratch) noexcept nogil:
        cdef const Step* step = &self.steps[place]
        if step.action == KEEP or is_absent(cell):
            put(out, cell.at, left(&cell))
        elif step.action == BLANK or is_null(cell):
            put_long(out, BRANCH_NULL)
        elif step.action == REPLACE:
            put(out, self.redacted.data, self.redacted.size)
        elif step.action == HASH:
            self.put_hash(out, place, cell, scratch)
        elif cell.at[0] == BRANCH_RAW << 1:  # NaN
            put(out, cell.at, left(&cell))
        else:
            put_long(out, BRANCH_VALUE)
            if read_long(&cell) != BRANCH_VALUE:
                fail(&cell)
            put_decimal(out, rounded(read_wide(&cell, DECIMAL), step.dropped))
            scratch.corrupt |= cell.failed

    cdef void put_hash(self, Buffer* out, size_t place, Reader cell, Scratch* scratch) noexcept nogil:
        cdef const Step* step = &self.steps[place]
        cdef const char* digits = b"0123456789abcdef"
        cdef Buffer* printed = &scratch.one
        cdef uint8_t[32] digest
        cdef uint8_t[64] spelled
        cdef Reader text
        cdef int i
        if read_long(&cell) == BRANCH_RAW or step.form == BLOB or step.form == BITS:
            text = read_blob(&cell)
        else:
            printed.size = 0
            if step.form == LONG or step.form == DECIMAL:
                print_wide(printed, read_wide(&cell, step.form), step.scale, step.width)
            elif step.form == FLOAT or step.form == DOUBLE:
                self.print_float(printed, place, read_double(&cell, step.form))
            elif step.form == BOOLEAN:
                put_byte(printed, c'1' if read_byte(&cell) else c'0')
            else:
                print_moment(printed, read_long(&cell), step.form, step.scale)
            text = reader(printed.data, printed.size)
        scratch.corrupt |= cell.failed
        finish(self.inner if step.keyed else begin(), text, digest)
        if step.keyed:
            finish(self.outer, reader(digest, 32), digest)
        for i in range(32):
            spelled[2 * i], spelled[2 * i + 1] = digits[digest[i] >> 4], digits[digest[i] & 15]
        put_long(out, BRANCH_VALUE)
        put_blob(out, spelled, 64)

    cdef void print_float(self, Buffer* out, size_t place, double value) noexcept with gil:
        cdef bytes text
        try:
            text = float_text(value, self.types[place]).rjust(self.steps[place].width, "0").encode()
            put(out, <const char*>text, len(text))
        except MemoryError:
            out.failed = True


cdef int put_text(Buffer* out, bytes text) except -1:
    put_long(out, BRANCH_VALUE)
    put_blob(out, <const char*>text, len(text))
    if out.failed:
        raise MemoryError
    return 0


cdef int add_key(Sha256* sha, bytes secret, uint8_t pad) except -1:
    """HMAC's first block (RFC 2104)."""
    key = sha256(secret).digest() if len(secret) > 64 else secret
    cdef bytes block = bytes([byte ^ pad for byte in key.ljust(64, b"\0")])
    add_block(sha, block)
    return 0


cdef Wide rounded(Wide n, int dropped) noexcept nogil:
    """Without its last digits, half away from zero."""
    cdef int rest
    for rest in range(dropped - 1, 0, -9):
        divide(&n, power_of_ten(min(rest, 9)))
    if divide(&n, 10) >= 5:
        multiply_add(&n, 1, 1)
    return n


cdef void put_middle(Buffer* out, Reader r) noexcept nogil:
    """What lies between the link, where `r` is, and the absent columns. A problem's message may hold any value."""
    cdef const uint8_t* start
    cdef bint problem
    read_long(&r)
    start = r.at
    read_byte(&r)  # foreign_key_checks
    read_blob(&r)  # table
    read_blob(&r)  # source
    read_long(&r)
    read_blob(&r)
    read_long(&r)
    problem = read_long(&r) != 0
    if problem:
        read_blob(&r)  # its cause
    put(out, start, r.at - start)
    if problem:
        put_long(out, 0)


cdef void unlink(Buffer* out, Workspace* work, int64_t link, Fate fate) noexcept nogil:
    """For every event, with the link that it came with. A key change that loses its insert is a plain delete."""
    if work.link_at and link == -1 and fate != PASSES and not out.failed:
        out.data[work.link_at] = 0
    work.link_at = 0


cdef int close_workspace(Workspace* work) except -1:
    """Release it, and raise what went wrong while it was used."""
    cdef Buffer* buffers[7]
    cdef bint failed = False
    cdef int i
    buffers[:] = [
        &work.scratch.one, &work.scratch.other, &work.scratch.converted, &work.cells, &work.images, &work.event,
        &work.dropped,
    ]
    for i in range(7):
        failed |= buffers[i].failed
        release(buffers[i])
    if failed:
        raise MemoryError
    if work.scratch.corrupt:
        raise Corrupt(cause="an event does not fit its table's definition")
    return 0
