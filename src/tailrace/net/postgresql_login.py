"""Logging in to PostgreSQL: libpq's TLS parameters, made strict, and what its refusals mean."""

import ctypes
import os
import re
import selectors
import ssl
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import make_conninfo

from tailrace.errors import Side, TailraceError, Unavailable, Untrusted
from tailrace.net import aws_login
from tailrace.net.postgresql_pooler import shares_sessions
from tailrace.net.tls import ANOTHER_NAME, is_loopback, warn_of_plain_text
from tailrace.net.urls import Address

CONNECT_SECONDS = 10

_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_FILES = ("sslrootcert", "sslcert", "sslkey")
# libpq gives these failures no code.
_REMEDIES = {
    "does not match host name": ANOTHER_NAME,
    "certificate verify failed": (
        "add ?sslrootcert=FILE to its URL, naming the authority that signed it, and check that it has not expired; "
        "or, to encrypt without verifying, ?sslmode=require"
    ),
    "root certificate file": "name a readable PEM file in sslrootcert",
    "private key file": "correct sslkey, which only its owner may be able to read",
    "does not support SSL": (
        "set ssl = on in the server; or, to send the password and the rows in the clear, "
        "add ?sslmode=disable to its URL, in place of any other ssl settings"
    ),
    "SSL error: tls": "check sslcert and sslkey, and that the server speaks TLS 1.2 or later",
}
_LOGIN_REMEDIES = {
    "28": "correct the user and password in the {side}'s URL, or let them in through pg_hba.conf",
    "3D": "create the database, or correct the {side}'s URL",
    "42": "GRANT CONNECT on the database to the user",
}
_SQLSTATE_ONLY = 3  # libpq's PQERRORS_SQLSTATE


def log_in(address: Address, side: Side, **settings: str) -> psycopg.Connection[Any]:
    """Connect, in autocommit and without prepared statements, whose plans would outlive a table's statistics."""
    conninfo = conninfo_of(address, **settings)
    try:
        link = psycopg.connect(conninfo, autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor)
    except psycopg.Error as error:
        raise _connection_error(error, conninfo, side, address) from None
    try:
        if "replication" not in settings:
            _refuse_a_shared_session(link, conninfo, side, address)
    except TailraceError:
        link.close()
        raise
    if address.query.get("sslmode") == "prefer" and not link.pgconn.ssl_in_use:
        warn_of_plain_text(str(address), "set ssl = on in the server and add sslrootcert, or add sslmode=disable")
    return link


def _refuse_a_shared_session(link: psycopg.Connection[Any], conninfo: str, side: Side, address: Address) -> None:
    try:
        shared = shares_sessions(link, conninfo, CONNECT_SECONDS)
    except psycopg.Error:
        remedy = "check that the server is up, and that any pooler before it has a connection to spare"
        raise Unavailable(side, f"{address} took the login, and does not answer", remedy) from None
    if shared:
        cause = (
            f"{address} is a pooler that shares sessions among clients, and Tailrace keeps settings and locks in them"
        )
        raise TailraceError(
            side, cause, "connect to the server itself, or to a PgBouncer pool with pool_mode = session"
        )


def password_of(address: Address) -> str:
    """Return the password for one new connection."""
    mode = tls_parameters(address.query, address.host, address).get("sslmode", address.query.get("sslmode"))
    return aws_login.password(address, 5432, encrypted=mode in ("require", "verify-ca", "verify-full"))


def conninfo_of(address: Address, **own: str) -> str:
    """Return the parameters for one new connection. They may hold a token, so do not keep them."""
    settings: dict[str, Any] = {
        "host": address.host or None,
        "port": address.port,
        "user": address.user or None,
        "password": password_of(address) or None,
        "dbname": address.database or None,
        "application_name": "tailrace",
        "connect_timeout": CONNECT_SECONDS,
        "keepalives_idle": 30,
        "keepalives_interval": 10,
        "keepalives_count": 3,
        **aws_login.without_parameters(address.query),
        **tls_parameters(address.query, address.host, address),
        "client_encoding": "UTF8",
    }
    try:
        return make_conninfo(**settings | own)
    except psycopg.ProgrammingError:
        raise TailraceError(
            "pipeline file", f"{address} has a parameter that libpq does not know", "correct its URL"
        ) from None


def tls_parameters(given: Mapping[str, object], host: str, server: object) -> dict[str, str]:
    """Return the parameters that override a URL's own.

    Left to itself, libpq falls back to plain text when a certificate does not verify.
    """
    mode, files = given.get("sslmode"), [name for name in _FILES if name in given]
    if mode is not None and mode not in _MODES:
        raise TailraceError("pipeline file", f"{server} has an unknown sslmode", f"use {', '.join(_MODES)}")
    if empty := [name for name in files if not given[name]]:
        raise TailraceError("pipeline file", f"{server} has an empty {empty[0]}", "give it a value, or remove it")
    if mode == "disable" and files:
        raise TailraceError("pipeline file", f"{server} disables TLS, and has {files[0]}", "remove one of the two")
    if given.get("sslrootcert") == "system" and mode != "verify-ca":
        return {"sslmode": "verify-full", "sslrootcert": _system_authorities()}
    if "sslrootcert" in files:
        return {"sslmode": "verify-ca" if mode == "verify-ca" else "verify-full"}
    if mode == "verify-full" or (mode is None and not _is_local(given, host)):
        own = Path(os.environ.get("HOME", "/"), ".postgresql", "root.crt")
        named = os.environ.get("PGSSLROOTCERT") or given.get("service") or os.access(own, os.R_OK)  # libpq finds these
        return {"sslmode": "verify-full"} | ({} if named else {"sslrootcert": _system_authorities()})
    return {"sslmode": "require"} if files and mode in (None, "allow", "prefer") else {}


def _is_local(given: Mapping[str, object], host: str) -> bool:
    """Whether every server that libpq may try is on this machine. A service file may name any."""
    address = given.get("hostaddr") or os.environ.get("PGHOSTADDR")
    if not address and (given.get("service") or os.environ.get("PGSERVICE")):
        return False
    hosts = str(address or given.get("host") or host or os.environ.get("PGHOST", "")).split(",")
    return all(not each or each.startswith(("/", "@")) or is_loopback(each) for each in hosts)


def _system_authorities() -> str:
    """Return the system's CA file, since the OpenSSL that psycopg ships looks in a folder that does not exist."""
    return ssl.get_default_verify_paths().cafile or "system"


def refusal(error: BaseException, side: Side, server: object) -> Untrusted | None:
    """Explain a failed login, if it is about TLS."""
    for line in str(error).splitlines():
        for words, remedy in _REMEDIES.items():
            if words in line:
                return Untrusted(side, f"TLS with {server} failed: {line.rpartition(' failed: ')[2].strip()}", remedy)
    return None


def _connection_error(error: psycopg.Error, conninfo: str, side: Side, server: Address) -> TailraceError:
    is_it_up = f"check the {side}'s url, and that the server is up"
    if isinstance(error, psycopg.errors.ConnectionTimeout):
        return Unavailable(side, f"{server} does not answer", is_it_up)
    if refused := refusal(error, side, server):
        return refused
    code = _login_code(conninfo)
    reason = str(error).splitlines()[0]
    if remedy := _LOGIN_REMEDIES.get(code[:2]):
        remedy = aws_login.login_remedy(server, remedy) if code.startswith("28") else remedy
        return TailraceError(side, f"{server} refused the login: {reason}", remedy.format(side=side))
    return Unavailable(side, f"{server} cannot be reached: {reason}", is_it_up)


def is_full(conninfo: str) -> bool:
    """Whether the server refuses a login because it has too many connections."""
    return _login_code(conninfo) == "53300"


def _login_code(conninfo: str) -> str:
    """Log in again, and return the SQLSTATE.

    For a failed login libpq gives none, unless told to print it in place of the message.
    """
    attempt = pq.PGconn.connect_start(conninfo.encode())
    try:
        with suppress(OSError, AttributeError, psycopg.Error):
            libpq = ctypes.CDLL(sys.modules[pq.PGconn.__module__].__file__)
            libpq.PQsetErrorVerbosity(ctypes.c_void_p(attempt.pgconn_ptr), _SQLSTATE_ONLY)
            waits: dict[int, int] = {
                pq.PollingStatus.READING: selectors.EVENT_READ,
                pq.PollingStatus.WRITING: selectors.EVENT_WRITE,
            }
            status: int = pq.PollingStatus.WRITING
            while status in waits:
                with selectors.DefaultSelector() as selector:
                    selector.register(attempt.socket, waits[status])
                    if not selector.select(CONNECT_SECONDS):
                        break
                status = attempt.connect_poll()
        if attempt.needs_password:
            return "28P01"
        codes = re.findall(rb":  ([0-9A-Z]{5})$", attempt.error_message, re.MULTILINE)
        return codes[0].decode() if codes else ""
    finally:
        attempt.finish()
