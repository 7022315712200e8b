"""Logging in to PostgreSQL: libpq's TLS parameters, made strict, and what its refusals mean."""

from collections.abc import Mapping

from tailrace.errors import Side, TailraceError, Untrusted
from tailrace.tls import ANOTHER_NAME

_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_FILES = ("sslrootcert", "sslcert", "sslkey")
# libpq gives these failures no code.
_REMEDIES = {
    "does not match host name": ANOTHER_NAME,
    "certificate verify failed": "name the authority that signed it in sslrootcert, and check that it has not expired",
    "root certificate file": "name a readable PEM file in sslrootcert",
    "private key file": "correct sslkey, which only its owner may be able to read",
    "does not support SSL": "set ssl = on in the server, or write sslmode=disable in place of the other ssl settings",
    "SSL error: tls": "check sslcert and sslkey, and that the server speaks TLS 1.2 or later",
}


def tls_parameters(given: Mapping[str, object], server: object) -> dict[str, str]:
    """To lay over a URL's own. Left to itself, libpq falls back to plain text when a certificate does not verify."""
    mode, files = given.get("sslmode"), [name for name in _FILES if name in given]
    if mode is not None and mode not in _MODES:
        raise TailraceError("pipeline file", f"{server} has an unknown sslmode", f"use {', '.join(_MODES)}")
    if empty := [name for name in files if not given[name]]:
        raise TailraceError("pipeline file", f"{server} has an empty {empty[0]}", "give it a value, or remove it")
    if mode == "disable" and files:
        raise TailraceError("pipeline file", f"{server} disables TLS, and has {files[0]}", "remove either")
    if "sslrootcert" in files and mode != "verify-ca":
        return {"sslmode": "verify-full"}
    return {"sslmode": "require"} if files and mode in (None, "allow", "prefer") else {}


def refusal(error: BaseException, side: Side, server: object) -> Untrusted | None:
    """For a failed login, if it is about TLS."""
    for line in str(error).splitlines():
        for words, remedy in _REMEDIES.items():
            if words in line:
                return Untrusted(side, f"TLS with {server} failed: {line.rpartition(' failed: ')[2].strip()}", remedy)
    return None
