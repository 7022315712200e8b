"""An HTTP client for targets, with verified TLS and credentials as options. It never retries or redirects by itself."""

import ssl
from base64 import b64encode
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import urllib3
from pydantic import SecretStr

from tailrace.findings import Severity
from tailrace.net.urls import Address
from tailrace_writers.api import Options, Scope, TailraceError, Unavailable, anywhere
from tailrace_writers.sql.state import IS_IT_UP

TRANSIENT = frozenset({408, 429, 500, 502, 503, 504})


_WITH_TLS = Scope(lambda use: use.options.tls is not False, "the option tls is false")


class WebOptions(Options):
    user: str | None = None
    password: SecretStr | None = None
    tls: bool | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    scopes: ClassVar[dict[str, Scope]] = anywhere("user", "password", "tls") | {
        "ca_file": _WITH_TLS,
        "cert_file": _WITH_TLS,
        "key_file": Scope(lambda use: use.options.cert_file, "there is no cert_file", severity=Severity.IDLE),
    }

    def login(self, address: Address) -> tuple[str, str]:
        return self.user or address.user, self.password.get_secret_value() if self.password else address.password

    def context(self, *, by_default: bool) -> ssl.SSLContext | None:
        """Return the TLS context, or None without TLS. Naming a certificate turns TLS on."""
        if not (by_default or self.ca_file or self.cert_file if self.tls is None else self.tls):
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            cause = f"a certificate or key cannot be read ({error.strerror})"
            raise TailraceError("pipeline file", cause, "correct ca_file, cert_file and key_file") from None
        return context


class Unauthorized(TailraceError):
    """The server answered 401."""


class Reply(NamedTuple):
    status: int
    body: bytes
    location: str


class Web:
    def __init__(self, server: str, context: ssl.SSLContext | None, authorization: str) -> None:
        self.server = server
        self.scheme = "https" if context else "http"
        self._pool = urllib3.PoolManager(ssl_context=context)
        self._headers = {"Authorization": authorization} if authorization else {}

    def origin(self, host: str, port: int) -> str:
        return f"{self.scheme}://{f'[{host}]' if ':' in host else host}:{port}"

    def send(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str], seconds: float) -> Reply:
        try:
            timeout, headers = urllib3.Timeout(connect=10, read=seconds), {**self._headers, **headers}
            reply = self._pool.request(method, url, body=body, headers=headers, timeout=timeout, retries=False)
        except urllib3.exceptions.HTTPError as error:
            raise self._translated(error) from None
        if reply.status == 401:
            raise Unauthorized("target", f"{self.server} refused the login", "correct the target's user and password")
        return Reply(reply.status, reply.data, reply.headers.get("Location", ""))

    def close(self) -> None:
        self._pool.clear()

    def _translated(self, error: Exception) -> TailraceError:
        if unverified := next((each for each in error.args if isinstance(each, ssl.SSLCertVerificationError)), None):
            cause = f"the certificate of {self.server} is not trusted: {unverified.verify_message}"
            return TailraceError("target", cause, "name its authority in the option ca_file, and use its host name")
        remedy = f"{IS_IT_UP} and speaks {self.scheme}, as the option tls says"
        return Unavailable("target", f"{self.server} cannot be reached ({type(error).__name__})", remedy)


def basic(user: str, password: str) -> str:
    return f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}" if user else ""
