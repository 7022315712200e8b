"""IAM logins: the short-lived tokens that RDS and MSK take in place of a password. They need the `aws` extra.

A token is signed on this machine, with whatever credentials boto3 finds.
"""

import logging
import os
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from tailrace.errors import TailraceError, Unavailable
from tailrace.net.urls import Address

PARAMETERS = ("login", "aws-region")  # of a database's URL
RETRY_SECONDS = 15

_IAM = "aws-iam"
_REGION = r"[a-z]{2,4}(?:-[a-z]+)+-\d+"
_IN_HOST = re.compile(rf"\.({_REGION})\.(?:rds\.)?amazonaws\.com\b|\.rds\.({_REGION})\.amazonaws\.com\.cn\b")
_CREDENTIALS = "give the process an IAM role, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"

_lock = threading.Lock()  # a boto3 session is not safe for threads

log = logging.getLogger(__name__)
logging.getLogger("botocore").setLevel(logging.WARNING)  # below that, it logs what it signs


def uses_iam(address: Address) -> bool:
    """Whether the URL asks for an IAM login. One that asks for it wrongly is refused."""
    given = _given(address)
    if not given:
        return False
    if given.get("login") != _IAM:
        cause = f"{address} has an unknown login" if "login" in given else f"{address} has aws-region and no IAM login"
        raise TailraceError("pipeline file", cause, f"write login={_IAM}, or remove the parameter")
    if address.password or "password" in address.query or not (address.user and address.host):
        remedy = f"write {address.scheme}://user@host?login={_IAM}"
        raise TailraceError("pipeline file", f"an IAM login to {address} takes a user, a host and no password", remedy)
    return True


def without_parameters(query: Mapping[str, Any]) -> dict[str, Any]:
    """Return a URL's parameters without those that only Tailrace knows."""
    return {name: value for name, value in query.items() if name.replace("_", "-") not in PARAMETERS}


def password(address: Address, port: int, *, encrypted: bool) -> str:
    """Return the password for one new connection: the URL's own, or a fresh token. `port` is the default one."""
    if not uses_iam(address):
        return address.password
    if not encrypted:
        cause = f"{address} has an IAM login and does not require TLS, so its token could be sent in the clear"
        raise TailraceError("pipeline file", cause, "name RDS's certificate bundle in ssl-ca, or in sslrootcert")
    with _signing():
        region = _region(address.host, _given(address).get("aws-region"), "add aws-region to its URL")
        _credentials()
        token: str = _rds(region).generate_db_auth_token(address.host, address.port or port, address.user, region)
        return token


def login_remedy(address: Address, otherwise: str) -> str:
    """Return the remedy for a login that the server refused."""
    remedy = "turn IAM authentication on for the server and for this user, and allow the role rds-db:connect"
    return remedy if uses_iam(address) else otherwise


class MskTokens:
    """The Kafka client's `oauth_cb`, which it calls on a thread of its own before each token expires."""

    def __init__(self, brokers: str) -> None:
        self._brokers = brokers
        self._last = ""

    def fetch(self) -> tuple[str, float]:
        """Return a new token, and the time at which it expires."""
        with _signing():
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
            from botocore.credentials import CredentialProvider

            region, credentials = _region(self._brokers, None, "set AWS_REGION"), _credentials()
            provider = CredentialProvider()
            provider.load = lambda: credentials
            self._last, expires = MSKAuthTokenProvider.generate_auth_token_from_credentials_provider(region, provider)
        return self._last, expires / 1000

    def __call__(self, _config: object) -> tuple[str, float]:
        """An error must not reach the client's thread. So it gets the last token again, and soon asks for another."""
        try:
            return self.fetch()
        except TailraceError as error:
            log.warning("%s", error)
            return self._last, time.time() + RETRY_SECONDS


def _given(address: Address) -> dict[str, str]:
    spelled = {name.replace("_", "-"): value for name, value in address.query.items()}
    return {name: spelled[name] for name in PARAMETERS if name in spelled}


def _region(host: str, named: str | None, remedy: str) -> str:
    in_host = (found := _IN_HOST.search(host)) and (found[1] or found[2])
    region: str = named or in_host or os.environ.get("AWS_REGION") or _session().region_name or ""
    if not re.fullmatch(_REGION, region):
        raise TailraceError("pipeline file", f"the AWS region of {host} is not known", f"{remedy}, such as eu-west-1")
    return region


@contextmanager
def _signing() -> Iterator[None]:
    try:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            with _lock:
                yield
        except (BotoCoreError, ClientError, OSError, RuntimeError) as error:  # the last: credentials that have expired
            raise Unavailable("aws", f"cannot sign an IAM login: {error}", _CREDENTIALS) from None
    except ModuleNotFoundError as error:
        cause = f"an IAM login needs {error.name}, which is not installed"
        raise TailraceError("pipeline file", cause, "pip install 'tailrace[aws]'") from None


def _credentials() -> Any:
    if (credentials := _session().get_credentials()) is None:
        raise Unavailable("aws", "there are no credentials to sign an IAM login with", _CREDENTIALS)
    return credentials.get_frozen_credentials()


@cache
def _session() -> Any:
    """Return the process's one session, which renews a role's credentials before they expire."""
    import boto3

    return boto3.Session()


@cache
def _rds(region: str) -> Any:
    return _session().client("rds", region_name=region)
