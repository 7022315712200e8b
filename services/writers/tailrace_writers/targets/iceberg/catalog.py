"""Connects to the catalog that a URL and its options name, and to its files, and names tables in it."""

import logging
import os
import re
from functools import partial
from io import BufferedWriter, FileIO
from pathlib import Path
from secrets import token_hex
from typing import Any
from urllib.parse import unquote

from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import NoSuchPropertyException, NotInstalledError
from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO

from tailrace.net.tls import is_loopback
from tailrace.net.urls import Address
from tailrace_writers.api import Refused, TableName, TailraceError
from tailrace_writers.targets.iceberg.faults import faults
from tailrace_writers.targets.iceberg.options import IcebergOptions, as_text

DATABASE = "catalog.db"
TIMEOUT = (10, 120)  # the seconds to connect, and to wait for an answer

# What would split a namespace, or mean something in a path or a URL.
_ODD = re.compile(r"[./\\%?#:+\x00-\x1f]|^\s|\s$|_(?=x[0-9A-F]{2,}_)")
_FORMS = (
    "write url: iceberg://HOST:8181 for a REST catalog, url: iceberg:///FOLDER for one in a folder, "
    "or url: iceberg:// with the catalog's type and uri in the option catalog"
)

logging.getLogger("pyiceberg").setLevel(logging.CRITICAL)  # it logs the catalog's answers


def identifier(name: TableName) -> tuple[str, ...]:
    """Return the table's name in the catalog. No two names become one."""
    return tuple(_ODD.sub(lambda found: f"_x{ord(found[0]):02X}_", part) for part in name)


def folder_name(table: str) -> str:
    """Return a name that no other table has had, since a renamed table keeps its folder."""
    return f"{re.sub(r'[^A-Za-z0-9_]', '_', table)[:100]}-{token_hex(6)}"


class CatalogAddress:
    def __init__(self, url: str, options: IcebergOptions) -> None:
        self._name = options.name
        self._given = {key: as_text(value) for key, value in options.catalog.items()}
        rest = url.partition("://")[2]
        self.folder = Path(unquote(rest)) if rest.startswith("/") else None
        self.properties: dict[str, Any] = {"py-io-impl": f"{SyncingFileIO.__module__}.{SyncingFileIO.__name__}"}
        if self.folder:
            if re.search("[?#%]", str(self.folder)):
                raise TailraceError("pipeline file", "the catalog's folder has ?, # or % in its path", "choose another")
            uri = f"sqlite:///{self.folder / DATABASE}?timeout=60"
            self.properties |= {"type": "sql", "uri": uri, "warehouse": f"file://{self.folder}"}
        elif rest:
            self.properties |= _rest_properties(Address.parse(url), options)
        if bool(rest) == bool({"type", "uri", "py-catalog-impl"} & self._given.keys()):
            raise TailraceError("pipeline file", "an Iceberg target needs exactly one catalog", _FORMS)
        if "s3.endpoint" in self._given and "client.region" not in self._given:
            self.properties["s3.region"] = "us-east-1"  # or else AWS is asked where the bucket is
        self.properties |= self._given

    @property
    def ignores_case(self) -> bool:
        return self.properties.get("type") in ("glue", "hive") or str(self.properties.get("uri")).startswith("thrift")

    @property
    def is_unmade(self) -> bool:
        return bool(self.folder and not (self.folder / DATABASE).exists())

    def connect(self) -> Catalog:
        is_rest = self.properties.get("type", "rest") == "rest" and str(self.properties.get("uri")).startswith("http")
        with faults("open the catalog"):
            if self.folder:
                self.folder.mkdir(parents=True, exist_ok=True)
            try:
                return (_RestCatalog if is_rest else load_catalog)(self._name, **self.properties)
            except (NotInstalledError, ModuleNotFoundError):
                remedy = "install it, as in: pip install 'pyiceberg[glue]'; for PostgreSQL, write postgresql+psycopg://"
                raise Refused("target", "the catalog's driver is not installed", remedy) from None
            except (NoSuchPropertyException, ValueError) as error:
                if is_rest:
                    raise
                cause = f"the option catalog does not describe a catalog ({type(error).__name__})"
                raise Refused("pipeline file", cause, "correct its type and uri") from None


def _rest_properties(address: Address, options: IcebergOptions) -> dict[str, Any]:
    address.parameters()
    secure = options.context(by_default=not is_loopback(address.host))
    place = Address("https" if secure else "http", address.host, address.port, database=address.database)
    client = {key: path for key, path in (("cert", options.cert_file), ("key", options.key_file)) if path}
    properties: dict[str, Any] = {"type": "rest", "uri": str(place)}
    if secure:
        properties["ssl"] = {"cabundle": options.ca_file, "client": client}
    if any(login := options.login(address)):
        properties["credential"] = ":".join(filter(None, login))
    return properties


class _RestCatalog(RestCatalog):
    def _config_headers(self, session: Any) -> None:
        """Give every request a time limit, and our authority rather than one that the environment names."""
        super()._config_headers(session)
        ssl: Any = self.properties.get("ssl") or {}
        session.request = partial(session.request, timeout=TIMEOUT, verify=ssl.get("cabundle"))


class SyncingFileIO(PyArrowFileIO):
    """Files on a disk must be durable before a catalog names them."""

    def new_output(self, location: str) -> PyArrowFile:
        scheme, netloc, path = self.parse_location(location, self.properties)
        if scheme != "file":
            return super().new_output(location)
        return _SyncedFile(location, path, self.fs_by_scheme(scheme, netloc))


class _SyncedFile(PyArrowFile):
    def create(self, overwrite: bool = False) -> Any:
        path = Path(self._path)
        made = [folder for folder in path.parents if not folder.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        stream = _SyncedStream(FileIO(path, "w" if overwrite else "x"))
        for entry in (path, *made):
            folder = os.open(entry.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        return stream


class _SyncedStream(BufferedWriter):
    def close(self) -> None:
        if not self.closed:
            self.flush()
            os.fsync(self.fileno())
        super().close()
