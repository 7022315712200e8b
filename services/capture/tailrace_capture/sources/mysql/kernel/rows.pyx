"""A rows event to events.

Whole rows are decoded straight into their records. The rest (partial images, JSON diffs and key changes) are
decoded aside first, since what a record begins with depends on them.
"""

from libc.stdint cimport uint8_t

from tailrace._bytes cimport (
    left, put, put_blob, put_byte, read_blob, read_byte, read_long, reader, release, take
)
from tailrace._envelope cimport BRANCH_NULL, BRANCH_VALUE, OP_DELETE, OP_INSERT, OP_UPDATE
from tailrace_capture.kernel._printed cimport skip_if
from tailrace_capture.kernel._records cimport (
    Extent, Span, begin_record, can_cascade, cut_back, end_record, extent_of, has_key, may_differ, write_record
)
from tailrace_capture.sources.mysql.kernel._values cimport put_stored, read_stored
from tailrace_capture.sources.mysql.kernel.bindings cimport Stored
from tailrace_capture.kernel.codec cimport ENUM, SET, Layout, take_bytes
from tailrace_capture.sources.mysql.kernel.compression cimport inflate
from tailrace_capture.sources.mysql.kernel.jsonb cimport print_json
from tailrace_capture.kernel._buffers cimport KEPT_BYTES, rest_of
from tailrace_capture.sources.mysql.kernel.packets cimport read_packed, read_packed_blob

from tailrace_capture.sources.mysql.kernel.jsondiff import Operation, apply_diffs


cdef struct Image:  # the before or after side of every row in an event
    const uint8_t* present  # a bit for each logged column
    size_t count  # of those bits that are set
    bint whole  # it has every column of the definition
    Span* row  # NULL if the event has no such side


cdef Verdict put_rows(Records* records, RowsEvent* event, Reader body, Workspace* workspace) noexcept nogil:
    """`body` is the event from its column count onwards. Unless all is SOUND, nothing is added."""
    cdef const Binding* binding = event.binding
    cdef Extent extent = extent_of(records)
    cdef Image before = Image(NULL, 0, True, NULL), after = before
    cdef Verdict verdict = SOUND
    cdef bint whole
    if read_packed(&body) != binding.count:
        return BROKEN
    if event.envelope.op != OP_INSERT:
        before = read_image(&body, binding, binding.spans)
    if event.envelope.op != OP_DELETE:
        after = read_image(&body, binding, binding.spans + binding.layout.count)
    if body.failed or (event.compressed and not inflate(&workspace.inflated_rows, body)):
        return BROKEN
    if event.compressed:
        body = reader(workspace.inflated_rows.data, workspace.inflated_rows.size)
    whole = before.whole and after.whole and not event.has_diffs
    if not before.count and not after.count:  # a minimal image of a row of defaults takes no bytes at all
        verdict = BROKEN if left(&body) else put_row_aside(records, event, &body, &before, &after, workspace)
    while left(&body) and verdict == SOUND:
        if whole:
            verdict = put_whole_row(records, event, &body, &before, &after, workspace)
        else:
            verdict = put_row_aside(records, event, &body, &before, &after, workspace)
    if verdict != SOUND:
        cut_back(records, extent)
    if workspace.values.capacity + workspace.inflated_rows.capacity + workspace.inflated_value.capacity > KEPT_BYTES:
        release_workspace(workspace)
    return verdict


cdef void release_workspace(Workspace* workspace) noexcept nogil:
    release(&workspace.values)
    release(&workspace.inflated_rows)
    release(&workspace.inflated_value)


cdef inline bint bit(const uint8_t* bits, size_t index) noexcept nogil:
    return bits[index >> 3] >> (index & 7) & 1


cdef inline Image read_image(Reader* body, const Binding* binding, Span* row) noexcept nogil:
    cdef Image image = Image(take(body, (binding.count + 7) // 8), 0, True, row)
    cdef size_t i
    for i in range(0 if body.failed else binding.count):
        if bit(image.present, i):
            image.count += 1
        elif i < binding.layout.count:
            image.whole = False
    return image


cdef inline Verdict put_whole_row(
    Records* records, RowsEvent* event, Reader* body, const Image* before, const Image* after, Workspace* workspace
) noexcept nogil:
    cdef const Layout* layout = event.binding.layout
    cdef Buffer* out = &records.bytes
    cdef Extent extent = extent_of(records)
    cdef Reader again = body[0]
    cdef Verdict verdict = SOUND
    begin_record(records, layout, &event.envelope)
    put(out, b"\0\0", 2)  # nothing is absent
    put_byte(out, (before.row != NULL) << 1)
    if before.row != NULL:
        verdict = put_image(out, event, body, before, NULL, NULL, workspace)
    put_byte(out, (after.row != NULL) << 1)
    if after.row != NULL and verdict == SOUND:
        verdict = put_image(out, event, body, after, NULL, NULL, workspace)
    if verdict != SOUND or out.failed:
        return verdict
    if event.envelope.op == OP_UPDATE and changes_key(layout, out, before.row, after.row):
        cut_back(records, extent)
        return put_row_aside(records, event, &again, before, after, workspace)
    end_record(
        records, layout, extent.size, event.envelope.op, out, before.row if after.row == NULL else after.row,
        can_cascade(layout, &event.envelope, out, before.row, after.row),
    )
    return SOUND


cdef Verdict put_row_aside(
    Records* records, RowsEvent* event, Reader* body, const Image* before, const Image* after, Workspace* workspace
) noexcept nogil:
    cdef const Layout* layout = event.binding.layout
    cdef Buffer* values = &workspace.values
    cdef Envelope envelope = event.envelope
    cdef const uint8_t* diffs = NULL
    cdef const Span* keyed = before.row if after.row == NULL else after.row
    cdef Verdict verdict = SOUND
    values.size = 0
    if before.row != NULL:
        verdict = put_image(values, event, body, before, NULL, NULL, workspace)
    if event.has_diffs and read_packed(body) & 1:
        diffs = take(body, (event.binding.json_count + 7) // 8)
    if after.row != NULL and verdict == SOUND:
        verdict = put_image(values, event, body, after, before.row, diffs, workspace)
    records.bytes.failed |= values.failed
    if verdict != SOUND or values.failed:
        return verdict
    if envelope.op == OP_UPDATE and not (has_key(layout, before.row) and has_key(layout, after.row)):
        keyed = NULL
    elif envelope.op == OP_UPDATE and changes_key(layout, values, before.row, after.row):
        envelope.op, envelope.link = OP_DELETE, 1
        write_record(records, layout, &envelope, values, before.row, NULL, before.row)
        envelope.op, envelope.link = OP_INSERT, -1
    write_record(records, layout, &envelope, values, before.row, after.row, keyed)
    return SOUND


cdef inline bint changes_key(const Layout* layout, const Buffer* values, Span* before, Span* after) noexcept nogil:
    cdef size_t i
    for i in range(layout.key_count):
        if may_differ(values, before[layout.key[i]], after[layout.key[i]]):
            return True
    return False


cdef Verdict put_image(
    Buffer* out, RowsEvent* event, Reader* body, const Image* image, const Span* earlier, const uint8_t* diffs,
    Workspace* workspace,
) noexcept nogil:
    """Decode one side of a row, noting in `image.row` where each column went.

    `earlier`, if any, fills the columns that are not present. `diffs`, if any, has a bit for each JSON column.
    """
    cdef const Binding* binding = event.binding
    cdef const Layout* layout = binding.layout
    cdef Reader r = body[0], value
    cdef const uint8_t* nulls = take(&r, (image.count + 7) // 8)
    cdef const Stored* stored
    cdef size_t i, seen = 0, documents = 0, start
    cdef bint is_null
    if r.failed:
        return BROKEN
    for i in range(binding.count):
        stored = &binding.stored[i]
        documents += stored.binary_json
        if not bit(image.present, i):
            if i < layout.count:
                image.row[i] = Span(0, 0) if earlier == NULL else earlier[i]
            continue
        is_null = bit(nulls, seen)
        seen += 1
        if not is_null:
            value = read_stored(&r, stored)
            if r.failed:
                return BROKEN
        if i >= layout.count:
            continue
        start = out.size
        if is_null:
            put_byte(out, BRANCH_NULL)
        elif diffs != NULL and stored.binary_json and bit(diffs, documents - 1):
            if not put_patched(out, earlier[i], value, event.mark_whole):
                return BROKEN
        elif stored.compressed and not uncompress(&value, &workspace.inflated_value):
            return BROKEN
        elif not put_stored(out, &layout.columns[i], stored, value, event.mark_whole):
            event.column = i
            return BEYOND_LABELS if layout.columns[i].form in (ENUM, SET) else BROKEN
        image.row[i] = Span(start, out.size - start)
    body[0] = r
    return SOUND


cdef bint uncompress(Reader* value, Buffer* room) noexcept nogil:
    """A value of one of MariaDB's COMPRESSED columns, which keep short ones as they are after a zero byte."""
    if not left(value) or skip_if(value, 0):
        return True
    if not inflate(room, value[0]):
        return False
    value[0] = reader(room.data, room.size)
    return True


cdef bint put_patched(Buffer* values, Span before, Reader diffs, bint mark_whole) noexcept with gil:
    """Writes nothing, leaving the column absent, unless the document is known and the diffs fit it."""
    cdef Reader document = reader(values.data + before.start, before.size), path
    cdef Buffer text = Buffer(NULL, 0, 0, False)
    cdef bytes patched
    if read_long(&document) != BRANCH_VALUE:
        return True
    try:
        steps = []
        while left(&diffs):
            operation = read_byte(&diffs)
            path = read_packed_blob(&diffs)
            if operation != Operation.REMOVE and not print_json(&text, read_packed_blob(&diffs), mark_whole):
                return False
            steps.append((operation, rest_of(path), take_bytes(&text)))
        if diffs.failed:
            return False
        patched = apply_diffs(rest_of(read_blob(&document)), steps)
        if patched is not None:
            put_byte(values, BRANCH_VALUE << 1)
            put_blob(values, <const char*>patched, len(patched))
    except MemoryError:
        values.failed = True
    finally:
        release(&text)
    return True
