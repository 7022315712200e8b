"""Arrow tables that are kept on disk rather than in memory, in a file that ends with the process."""

import mmap
import tempfile
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import IO, Any

import pyarrow as pa  # type: ignore[import-untyped]

SLACK_BYTES = 64 << 20  # the unused space that is never reclaimed


class Scratch:
    """A map from names to tables. A table's pages count as memory only while somebody holds it."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._places: dict[Hashable, tuple[int, int]] = {}
        self._used = self._end = 0
        self._lock = Lock()

    def put(self, name: Hashable, rows: Any) -> None:
        with self._lock:
            self._forget(name)
            with self._appending(name) as file, pa.ipc.new_stream(file, rows.schema) as stream:
                stream.write_table(rows)

    def get(self, name: Hashable) -> Any:
        """Return the table, or None."""
        with self._lock:
            if (place := self._places.get(name)) is None:
                return None
            return pa.ipc.open_stream(pa.py_buffer(_mapped(self._file, *place))).read_all()

    def forget(self, name: Hashable) -> None:
        with self._lock:
            self._forget(name)
            if self._file and (not self._places or self._end > 2 * self._used + SLACK_BYTES):
                with self._file as old:
                    places, self._places, self._file, self._used, self._end = self._places, {}, None, 0, 0
                    for kept, place in places.items():
                        with self._appending(kept) as file:
                            file.write(_mapped(old, *place))

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _forget(self, name: Hashable) -> None:
        self._used -= _padded(self._places.pop(name, (0, 0))[1])

    @contextmanager
    def _appending(self, name: Hashable) -> Iterator[IO[bytes]]:
        self._file = self._file or tempfile.TemporaryFile(prefix="tailrace-iceberg-")  # noqa: SIM115
        self._file.seek(self._end)
        yield self._file
        self._file.flush()
        self._places[name] = self._end, (size := self._file.tell() - self._end)
        self._end += _padded(size)
        self._used += _padded(size)


def _padded(size: int) -> int:
    return size + -size % mmap.ALLOCATIONGRANULARITY


def _mapped(file: IO[bytes] | None, offset: int, size: int) -> mmap.mmap:
    assert file
    return mmap.mmap(file.fileno(), size, offset=offset, access=mmap.ACCESS_READ)
