from libc.stdint cimport int64_t, uint32_t

from tailrace_capture.kernel._records cimport Records


cdef dict produce_records(
    const Records* records, object produce, int64_t first_seq, object topics, object on_delivery, object on_full,
    uint32_t fragment_schema_id, bundle_schema_id,
)
