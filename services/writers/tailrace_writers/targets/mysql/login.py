"""Opens the driver's connection, with the TLS that the URL asks for."""

import logging
import socket
from collections.abc import Iterator
from functools import cache
from typing import Any

import mysql.connector
from mysql.connector.connection import MySQLConnection

from tailrace.errors import TailraceError
from tailrace.net.mysql_login import FILE_REQUEST, NO_TLS, Transport
from tailrace.net.tls import Tls
from tailrace.net.urls import Address

log = logging.getLogger(__name__)

_OTHERS = ("unix_socket", "compress")


class _InPython(MySQLConnection):
    """The driver's Python protocol.

    Its C extension would go on without a required TLS, and never says what did not verify.
    """

    def __init__(self, required: Tls | None, **arguments: Any) -> None:
        self._context = required and required.context()
        super().__init__(**arguments)

    def _do_handshake(self) -> None:
        super()._do_handshake()
        link: Any = self._socket.sock  # type: ignore[union-attr]
        if link.family != socket.AF_UNIX:  # else the end of a long statement waits 40 ms for an acknowledgement
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._context:
            if not self.isset_client_flag(mysql.connector.ClientFlag.SSL):
                raise mysql.connector.InterfaceError(errno=NO_TLS, msg="no TLS")
            self._socket.build_ssl_context = lambda **_: self._context  # type: ignore[method-assign, union-attr]

    def _handle_load_data_infile(self, *_: Any, **__: Any) -> Any:
        raise mysql.connector.InterfaceError(errno=FILE_REQUEST, msg="the server asked for a local file")


def transport_of(address: Address) -> Transport:
    return Transport.of(address, _OTHERS)


def log_in(address: Address) -> Any:
    transport, path = transport_of(address), address.query.get("unix_socket")
    if path and transport.required:
        raise TailraceError(
            "pipeline file", f"{address} asks for TLS on a unix_socket", "remove one of the two from the URL"
        )
    arguments = {
        "host": address.host,
        "port": address.port or 3306,
        "user": address.user,
        "password": transport.password(address),
        "charset": "utf8mb4",
        "collation": "utf8mb4_general_ci",  # every server has this collation
        "autocommit": True,
        "allow_local_infile": False,
        "client_flags": [mysql.connector.ClientFlag.FOUND_ROWS],
        "connection_timeout": 10,
        "ssl_disabled": transport.mode == "DISABLED",
        "compress": address.query.get("compress", "").lower() in ("1", "true", "yes", "on"),
        **({"database": address.database} if address.database else {}),
        **({"unix_socket": path} if path else {}),
    }
    # Without TLS, the C extension cannot send a caching_sha2 password that the server has yet to cache.
    if transport.required or transport.mode == "DISABLED" or not _has_extension():
        return _InPython(transport.required, **arguments)
    return mysql.connector.connect(use_pure=False, **arguments)


def results_of(link: Any, statements: bytes) -> Iterator[Any]:
    """Run several statements, and yield the result of each. The driver's two protocols have no one way to do so."""
    if isinstance(link, MySQLConnection):
        yield from link.cmd_query_iter(statements)
        return
    from _mysql_connector import MySQLInterfaceError  # type: ignore[import-not-found]

    yield link.cmd_query(statements)
    while link.more_results:
        try:
            link.next_result()
        except MySQLInterfaceError as error:
            raise mysql.connector.Error(error.msg, error.errno) from None
        yield link.fetch_eof_status()


@cache
def _has_extension() -> bool:
    if not mysql.connector.HAVE_CEXT:
        log.warning(
            "mysql-connector-python's C extension does not load here, so its Python protocol is used; "
            "releases after 9.7 need OpenSSL 3.2: pip install 'mysql-connector-python<10'"
        )
    return bool(mysql.connector.HAVE_CEXT)
