"""One connection's catalog, and what it remembers of the tables there."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pyiceberg import exceptions
from pyiceberg.catalog import Catalog
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema

from tailrace_writers.api import Refused, Table, TableName
from tailrace_writers.api.row_forms import no_table
from tailrace_writers.targets.iceberg import expiry
from tailrace_writers.targets.iceberg.catalog import CatalogAddress, folder_name, identifier
from tailrace_writers.targets.iceberg.commit import FORMAT, remove_files
from tailrace_writers.targets.iceberg.contents import Contents, FileCache
from tailrace_writers.targets.iceberg.definition import check_columns
from tailrace_writers.targets.iceberg.faults import COPY_AGAIN, faults
from tailrace_writers.targets.iceberg.options import IcebergOptions
from tailrace_writers.targets.iceberg.scratch import Scratch
from tailrace_writers.targets.iceberg.types import columns_of, from_python, to_python

_PROPERTIES = expiry.DEFAULTS | {
    "format-version": "2",
    "tailrace.format": str(FORMAT),
    "write.metadata.delete-after-commit.enabled": "true",
    "write.metadata.previous-versions-max": "20",
}


class Lake:
    def __init__(self, url: str, options: IcebergOptions) -> None:
        self.address = CatalogAddress(url, options)
        self._scratch = Scratch()
        self._caches: dict[TableName, FileCache] = {}

    @cached_property
    def catalog(self) -> Catalog:
        return self.address.connect()

    def close(self) -> None:
        self._scratch.close()
        self._scratch, self._caches = Scratch(), {}
        if catalog := self.__dict__.pop("catalog", None):
            catalog.close()

    def exists(self, name: TableName) -> bool:
        with faults(f"look for {name}"):
            try:
                return not self.address.is_unmade and self.catalog.table_exists(identifier(name))
            except FileNotFoundError:  # the catalog names it, and `load` holds it
                return True

    def load(self, name: TableName, table: Table | None = None) -> Contents:
        """Return the table as it is now. Raise Missing if it is gone, or cannot hold the columns of `table`."""
        if self.address.is_unmade:
            raise no_table(name)
        with faults(f"load {name}"):
            try:
                found = self.catalog.load_table(identifier(name))
            except FileNotFoundError:
                raise Refused("target", f"the metadata file of {name} has been removed", COPY_AGAIN) from None
        if found.format_version != 2:
            cause = f"{name} has Iceberg's format version {found.format_version}, and this writer needs version 2"
            raise Refused("target", cause, "drop it in the target, then run: tailrace resume FILE TARGET")
        if found.properties.get("tailrace.format", str(FORMAT)) != str(FORMAT):
            raise Refused("target", f"{name} was written by a later version of Tailrace", "upgrade Tailrace")
        if table:
            check_columns(name, found.schema(), table)
        return Contents(found, self._caches.setdefault(name, FileCache(self._scratch)))

    def scan(self, name: TableName, table: Table, keys: Sequence[tuple[Any, ...]] | None = None) -> Iterator[Any]:
        """Yield the committed rows as `Rows.tuples` gives them: all, or those with these keys."""
        contents = self.load(name, table)
        schema = columns_of(contents.metadata.schema(), table.columns)
        with faults(f"read {name}"):
            if keys is None:
                batches = contents.rows(schema)
            else:
                wanted = from_python(table.key_columns, keys, columns_of(contents.metadata.schema(), table.key_columns))
                batches = contents.rows_at(schema, contents.locate(without_nulls(wanted)))
            for rows in batches:
                for first in range(0, len(rows), 4096):
                    yield from to_python(table, rows.slice(first, 4096))

    def create(self, name: TableName, schema: Schema, spec: PartitionSpec, properties: dict[str, str]) -> None:
        with faults(f"create {name}"):
            self._make_namespace(name)
            location = self._location(identifier(name), schema)
            self.catalog.create_table(identifier(name), schema, location, spec, properties=_PROPERTIES | properties)

    def _make_namespace(self, name: TableName) -> None:
        if not self.catalog.namespace_exists(namespace := identifier(name)[:1]):
            try:
                self.catalog.create_namespace(namespace)
            except Exception:  # another lane may have made it, and catalogs say that in many ways
                if not self.catalog.namespace_exists(namespace):
                    raise

    def _location(self, parts: tuple[str, ...], schema: Schema) -> str | None:
        """Return a folder of the table's own, if the catalog would name one after the table alone."""
        try:
            usual = self.catalog.create_table_transaction(parts, schema).table_metadata.location
        except (exceptions.BadRequestError, NotImplementedError):
            return None
        parent, _, last = usual.rstrip("/").rpartition("/")
        return f"{parent}/{folder_name(last)}" if last.lower() == parts[-1].lower() else None

    def rename(self, old: TableName, new: TableName) -> None:
        with faults(f"rename {old}"):
            self._make_namespace(new)
            self.catalog.rename_table(identifier(old), identifier(new))
        self._forget(old)

    def drop(self, name: TableName) -> None:
        with faults(f"drop {name}"):
            try:
                table = self.catalog.load_table(identifier(name))
            except FileNotFoundError:  # of its metadata, without which its files are unknown
                self.catalog.drop_table(identifier(name))
                self._forget(name)
                return
            paths = expiry.all_files(table) if expiry.collects_garbage(table) else []
            self.catalog.drop_table(identifier(name))
            remove_files(table, paths)
        self._forget(name)
        if table.location().startswith(("file:", "/")):
            folder = Path(table.location().removeprefix("file:"))
            for each in (folder / "data", folder / "metadata", folder):
                with suppress(OSError):
                    each.rmdir()

    def _forget(self, name: TableName) -> None:
        if cache := self._caches.pop(name, None):
            cache.index.keep(())


def without_nulls(keys: Any) -> Any:
    """Leave out the keys that the table cannot hold, which have become NULL."""
    return keys.drop_null() if any(column.null_count for column in keys.columns) else keys
