"""Writes and reads the Parquet files of a table: its rows, and its position deletes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from uuid import uuid4

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]
from pyiceberg.io import FileIO
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table.locations import load_location_provider
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, NestedField, StringType
from pyroaring import BitMap

from tailrace_writers.api import Refused
from tailrace_writers.targets.iceberg import keys
from tailrace_writers.targets.iceberg.bounds import metrics
from tailrace_writers.targets.iceberg.types import FIELD_ID, arrow_schema

BUFFER_BYTES = 16 << 20  # of rows, before they are written as a row group
READ_BYTES = 4 << 20
FILE_BYTES = 128 << 20  # the default for write.target-file-size-bytes
OPEN_FILES = 16

Partition = tuple[int, tuple[Any, ...]]  # a spec's id, and a value for each of its fields

_PATH = 2147483546
_DELETES = arrow_schema(
    [NestedField(_PATH, "file_path", StringType(), True), NestedField(_PATH - 1, "pos", LongType(), True)]
)


def partition_of(file: DataFile) -> Partition:
    return file.spec_id, tuple(file.partition[place] for place in range(len(file.partition)))


def file_bytes(metadata: TableMetadata) -> int:
    return int(metadata.properties.get("write.target-file-size-bytes", FILE_BYTES))


class _OpenFile:
    def __init__(self, io: FileIO, metadata: TableMetadata, schema: Any, partition: Partition) -> None:
        self._schema, self._partition = schema, partition
        name = f"{uuid4()}{'-deletes' * (schema is _DELETES)}.parquet"
        self._path = load_location_provider(metadata.location, metadata.properties).new_data_location(name)
        self._footers: list[Any] = []
        self.stream = io.new_output(self._path).create(overwrite=True)
        codec = metadata.properties.get("write.parquet.compression-codec", "zstd").replace("uncompressed", "none")
        self.writer = pq.ParquetWriter(
            self.stream,
            schema,
            compression=codec,
            store_decimal_as_integer=True,
            store_schema=True,
            dictionary_pagesize_limit=128 << 10,
            metadata_collector=self._footers,
        )

    def close(self) -> DataFile:
        self.writer.close()
        size = self.stream.tell()
        self.stream.close()
        file = DataFile.from_args(
            content=DataFileContent.POSITION_DELETES if self._schema is _DELETES else DataFileContent.DATA,
            file_path=self._path,
            file_format=FileFormat.PARQUET,
            partition=Record(*self._partition[1]),
            file_size_in_bytes=size,
            **metrics(self._footers[0], self._schema),
        )
        file.spec_id = self._partition[0]
        return file


def write_rows(io: FileIO, metadata: TableMetadata, batches: Iterable[Any]) -> list[DataFile]:
    """Write data files. The rows' fields have their ids, and a field that they lack is NULL."""
    written: list[DataFile] = []
    open_files: dict[Partition, _OpenFile] = {}
    for rows in _buffered(batches):
        for partition, part in _partitioned(metadata, rows):
            file = open_files.pop(partition, None) or _OpenFile(io, metadata, rows.schema, partition)
            file.writer.write_table(part)
            if file.stream.tell() >= file_bytes(metadata):
                written.append(file.close())
            else:
                open_files[partition] = file
            if len(open_files) > OPEN_FILES:
                written.append(open_files.pop(next(iter(open_files))).close())
    return written + [file.close() for file in open_files.values()]


def _buffered(batches: Iterable[Any]) -> Iterator[Any]:
    held, size = [], 0
    for rows in filter(len, batches):
        held.append(rows)
        if (size := size + rows.nbytes) >= BUFFER_BYTES:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)


def _partitioned(metadata: TableMetadata, rows: Any) -> Iterator[tuple[Partition, Any]]:
    spec, columns = metadata.spec(), dict(zip(field_ids(rows.schema), rows.columns, strict=True))
    if not spec.fields:
        yield (spec.spec_id, ()), rows
        return
    values = {}
    for place, field in enumerate(spec.fields):
        if field.source_id not in columns or str(field.transform) == "void":
            values[str(place)] = pa.nulls(len(rows), pa.int32())
            continue
        transform = field.transform.pyarrow_transform(metadata.schema().find_type(field.source_id))
        value = transform(columns[field.source_id].combine_chunks())
        if pa.types.is_temporal(value.type):
            value = value.cast(pa.int32() if pa.types.is_date(value.type) else pa.int64())
        values[str(place)] = value
    numbered = pa.table(values | {"row": keys.positions_in(BitMap(range(len(rows))))})
    groups = numbered.group_by(list(values), use_threads=False).aggregate([("row", "list")])
    rows = rows.combine_chunks()
    for group, places in zip(groups.select(list(values)).to_pylist(), groups["row_list"], strict=True):
        yield (spec.spec_id, tuple(group.values())), rows.take(places.values)


def write_deletes(io: FileIO, metadata: TableMetadata, partition: Partition, deleted: Mapping[str, BitMap]) -> DataFile:
    """Write a position delete file, for data files of one partition."""
    file = _OpenFile(io, metadata, _DELETES, partition)
    parts = (
        pa.table([pa.repeat(path, len(part)), keys.positions_in(part).cast(pa.int64())], schema=_DELETES)
        for path in sorted(deleted)
        for first in range(0, len(deleted[path]), 1 << 16)
        for part in [deleted[path][first : first + (1 << 16)]]
    )
    for rows in _buffered(parts):
        file.writer.write_table(rows)
    written = file.close()
    written.lower_bounds[_PATH], written.upper_bounds[_PATH] = min(deleted).encode(), max(deleted).encode()
    return written


def read_deletes(io: FileIO, file: DataFile) -> dict[str, BitMap]:
    deleted: defaultdict[str, BitMap] = defaultdict(BitMap)
    for _, rows in read_rows(io, file, _DELETES):
        groups = rows.group_by("file_path", use_threads=False).aggregate([("pos", "list")])
        for path, positions in zip(groups["file_path"].to_pylist(), groups["pos_list"], strict=True):
            deleted[path] |= keys.bitmap(positions.values)
    return dict(deleted)


def read_rows(io: FileIO, file: DataFile, schema: Any, positions: BitMap | None = None) -> Iterator[tuple[int, Any]]:
    """Yield the schema's fields, which are found by their ids, of all rows or of those at some positions.

    Each batch comes with the position at which the reading of it began.
    """
    with io.new_input(file.file_path).open() as stream:
        reader, first = pq.ParquetFile(stream), 0
        stored = reader.schema_arrow
        names = dict(zip(field_ids(stored), stored.names, strict=True))
        if None in names:
            raise unreadable("a file without field ids")
        wanted = [names.get(id) for id in field_ids(schema)]
        leaves = [place for place, column in enumerate(reader.schema) if column.path in wanted]
        for number in range(reader.num_row_groups):
            group = reader.metadata.row_group(number)
            if positions is not None and not positions.range_cardinality(first, first + group.num_rows):
                first += group.num_rows
                continue
            size = sum(group.column(leaf).total_uncompressed_size for leaf in leaves)
            most = max(1, min(1 << 16, READ_BYTES * group.num_rows // max(size, 1)))
            for batch in reader.reader.iter_batches(most, [number], column_indices=leaves, use_threads=False):
                rows = batch if positions is None else keys.take(batch, first, positions)
                columns = [
                    rows[name].cast(type) if name else pa.nulls(len(rows), type)
                    for name, type in zip(wanted, schema.types, strict=True)
                ]
                yield first, pa.table(columns, schema=schema)
                first += len(batch)


def field_ids(schema: Any) -> list[int | None]:
    return [int(field.metadata[FIELD_ID]) if FIELD_ID in (field.metadata or ()) else None for field in schema]


def unreadable(what: str) -> Refused:
    cause = f"another process has given the table {what}, which this writer cannot read"
    return Refused("target", cause, "stop that process, then run: tailrace recopy FILE TABLE --target TARGET")
