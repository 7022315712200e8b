"""Logging in to MySQL: the TLS that a URL asks for, and a PyMySQL connection that keeps to it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import pymysql

from tailrace.errors import Side, TailraceError, Untrusted
from tailrace.net import aws_login, tls
from tailrace.net.tls import Tls
from tailrace.net.urls import Address

NO_TLS = 2026
FILE_REQUEST = 2068

_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_PARAMETERS = ("ssl-mode", "ssl-ca", "ssl-cert", "ssl-key")
_ONLY_TLS = 3159
_UNTRUSTED = (
    "add ?ssl-ca=FILE to its URL, naming the authority that signed it; for the certificate that MySQL makes itself, "
    "?ssl-ca=ca.pem&ssl-mode=VERIFY_CA, with the ca.pem of its data directory; or, to encrypt without verifying, "
    "?ssl-mode=REQUIRED"
)
_MISNAMED = f"{tls.ANOTHER_NAME}; or, to leave the name unchecked, add ssl-mode=VERIFY_CA beside ssl-ca"


@dataclass(frozen=True)
class Transport:
    mode: str  # empty if the URL says nothing, and the server is on this machine
    required: Tls | None

    @classmethod
    def of(cls, address: Address, others: Collection[str] = ()) -> "Transport":
        """Read the URL's TLS parameters. `others` are the further parameters that the caller reads."""
        given = address.parameters(*_PARAMETERS, *aws_login.PARAMETERS, *others)
        aws_login.uses_iam(address)
        mode = given.get("ssl-mode", "").upper().replace("-", "_")
        ca, cert, key = (given.get(name) for name in _PARAMETERS[1:])
        if mode and mode not in _MODES:
            raise TailraceError("pipeline file", f"{address} has an unknown ssl-mode", f"use {', '.join(_MODES)}")
        if mode == "DISABLED" and (ca or cert or key):
            raise TailraceError(
                "pipeline file", f"{address} disables TLS, and names a file for it", "remove one of the two"
            )
        remote = not (tls.is_loopback(address.host or "localhost") or "unix_socket" in given)
        if (ca and mode != "VERIFY_CA") or (remote and not mode):
            mode = "VERIFY_IDENTITY"
        elif (cert or key) and mode in ("", "PREFERRED"):
            mode = "REQUIRED"
        if mode == "VERIFY_CA" and not ca:  # anybody can get some certificate from a public authority
            raise TailraceError("pipeline file", f"{address} has VERIFY_CA and no authority", "add ssl-ca")
        if mode in ("", "DISABLED", "PREFERRED"):
            return cls(mode, None)
        return cls(mode, Tls(ca, cert, key, checks_chain=mode != "REQUIRED", checks_name=mode == "VERIFY_IDENTITY"))

    @property
    def prefers_tls(self) -> bool:
        return self.mode == "PREFERRED"

    def password(self, address: Address) -> str:
        """Return the password for one new connection."""
        return aws_login.password(address, 3306, encrypted=self.required is not None)


class Link(pymysql.Connection):
    """PyMySQL sends no file unless it is told that it may, but refuses with an error that is not one of its own."""

    def _read_query_result(self, unbuffered: bool = False) -> Any:
        try:
            return super()._read_query_result(unbuffered)  # type: ignore[misc]
        except RuntimeError:
            self._force_close()  # type: ignore[attr-defined]
            raise pymysql.OperationalError(FILE_REQUEST, "the server asked for a local file") from None

    def rollback(self) -> None:
        """Roll back only if the connection is open, or the error would hide the one that closed it."""
        if self.open:
            super().rollback()


def log_in(address: Address, others: Collection[str] = (), **options: Any) -> Any:
    transport = Transport.of(address, others)
    preferred = transport.prefers_tls
    link: Any = Link(
        host=address.host,
        port=address.port or 3306,
        user=address.user,
        password=transport.password(address).encode(),
        charset="utf8mb4",
        ssl=transport.required.context() if transport.required else None,
        ssl_disabled=not (transport.required or preferred),
        local_infile=False,
        program_name="tailrace",
        **options,
    )
    if preferred and not hasattr(link._sock, "cipher"):
        warn_of_plain_text(address)
    return link


def warn_of_plain_text(address: Address) -> None:
    tls.warn_of_plain_text(str(address), "turn TLS on in the server and add ssl-ca, or add ssl-mode=DISABLED")


def refusal(error: BaseException, code: object, side: Side, server: object) -> Untrusted | None:
    """Explain either driver's error, if it is about TLS or a request for a file."""
    if code == FILE_REQUEST:
        cause = f"{server} asked for a file of this machine, and was refused"
        return Untrusted(side, cause, "check that the address leads to your server, and add ssl-ca to verify it")
    if code == _ONLY_TLS:
        return Untrusted(side, f"{server} takes only TLS connections", "add ssl-ca to its URL")
    if found := tls.refusal(error, side, server, "ssl-ca", "ssl-cert and ssl-key", _UNTRUSTED, _MISNAMED):
        return found
    if code == NO_TLS:
        remedy = "turn TLS 1.2 or later on in the server; or, to send the password and the rows in the clear, "
        remedy += "add ?ssl-mode=DISABLED to its URL, in place of any other ssl settings"
        return Untrusted(side, f"{server} offers no TLS that can be used", remedy)
    return None
