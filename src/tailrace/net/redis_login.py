"""A Redis client for a URL: one server, a cluster, or whichever server the Sentinels name as the primary."""

import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.exceptions import AskError, ClusterCrossSlotError, RedisClusterException
from redis.retry import Retry
from redis.sentinel import SentinelConnectionPool, SentinelManagedConnection

from tailrace.errors import TailraceError, Unavailable, Untrusted
from tailrace.net import tls
from tailrace.net.tls import Tls
from tailrace.net.urls import Address

_SCHEMES = ("redis", "rediss", "redis+sentinel", "rediss+sentinel", "unix")
_OF_TLS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs", "ssl_check_hostname")
_OF_SENTINELS = ("sentinel_username", "sentinel_password")
_HOSTS = re.compile(r"([^/]*//(?:.*@)?)([^/?#]*)(.*)", re.DOTALL)
_COMMON: dict[str, Any] = {"decode_responses": True, "socket_timeout": 3, "socket_connect_timeout": 3}


class _Connection(redis.Connection):
    """redis-py's own TLS would trust the system's authorities beside the one that is named."""

    def __init__(self, *, secured: Tls | None, **settings: Any) -> None:
        self._secured = secured
        super().__init__(**settings)  # type: ignore[no-untyped-call]

    def _connect(self) -> socket.socket:
        context = self._secured and self._secured.context()
        link: socket.socket = super()._connect()  # type: ignore[no-untyped-call]
        return context.wrap_socket(link, server_hostname=self._certified_name()) if context else link

    def _certified_name(self) -> str:
        return self.host


class _ToPrimary(SentinelManagedConnection, _Connection):
    pass


class _Sentinels:
    def __init__(self, addresses: list[Address], **settings: Any) -> None:
        self._clients = [
            (each, _client(_Connection, host=each.host, port=each.port or 26379, **settings)) for each in addresses
        ]

    def discover_master(self, name: str) -> tuple[str, int]:
        """Return the primary's address from the first Sentinel that answers.

        If none does, a refusal is raised in preference to a timeout.
        """
        failures: list[Unavailable] = []
        for address, client in self._clients:
            try:
                with faults(address, "sentinel_username and sentinel_password"):
                    found = client.sentinel_masters().get(name)
            except Unavailable as error:
                failures.append(error)
                continue
            if found and not found["is_sdown"]:
                self._clients = sorted(self._clients, key=lambda each: each[1] is not client)
                return found["ip"], found["port"]
            remedy = "wait for the failover" if found else "end the URL in the name that the Sentinels monitor"
            failures.insert(0, Unavailable("redis", f"{address} knows no working primary of that name", remedy))
        raise min(failures, key=lambda error: not isinstance(error, Untrusted))


def connect(url: str) -> tuple[Any, Address]:
    """Return the client, which connects when first used, and the address to show for it."""
    found = _HOSTS.fullmatch(url) if "+sentinel://" in url else None
    addresses = [Address.parse(found[1] + host + found[3]) for host in found[2].split(",")] if found else []
    address = addresses[0] if addresses else Address.parse(url)
    given = address.parameters("db", "username", "password", *_OF_TLS, *(_OF_SENTINELS if addresses else ()))
    local = address.scheme == "unix"
    name, _, number = address.database.partition("/") if addresses else ("", "", "" if local else address.database)
    number = given.get("db", number) or "0"
    if address.scheme not in _SCHEMES or not number.isdecimal() or (addresses and not name):
        remedy = "write redis://host:6379/0, or redis+sentinel://host:26379,host:26379/name/0; with rediss for TLS"
        raise TailraceError("pipeline file", "redis is not a Redis URL", remedy)
    secured = _tls(address, given)
    settings = {
        "db": int(number),
        "username": given.get("username", address.user) or None,
        "password": given.get("password", address.password) or None,
        "retry": Retry(NoBackoff(), 1),
    }
    if local:
        return _client(redis.UnixDomainSocketConnection, path=f"/{address.database}", **settings), address
    if not addresses:
        host, port = address.host or "localhost", address.port or 6379
        return _client(_Connection, host=host, port=port, secured=secured, **settings), address
    login = {each.removeprefix("sentinel_"): given.get(each) for each in _OF_SENTINELS}
    sentinels = _Sentinels(addresses, secured=secured, retry=Retry(NoBackoff(), 0), **login)
    pool = SentinelConnectionPool(  # type: ignore[no-untyped-call]
        name, sentinels, connection_class=_ToPrimary, secured=secured, **_COMMON, **settings
    )
    return redis.Redis(connection_pool=pool), replace(address, database=name)


def follow_cluster(client: Any) -> Any:
    """Ask the server whether it is part of a cluster. Return a client for that cluster, or else `client`."""
    pool = client.connection_pool
    if pool.connection_class is not _Connection:
        return client
    try:
        client.execute_command("CLUSTER", "SLOTS")
    except redis.ResponseError:  # it has no cluster mode, or this user may not ask
        return client
    given = pool.connection_kwargs

    class ToNode(_Connection):
        def __init__(self, **settings: Any) -> None:
            super().__init__(secured=given["secured"], **settings)

        def _certified_name(self) -> str:
            """A node that the cluster names only by its address must have a certificate for the URL's host name."""
            return given["host"] if _is_address(self.host) and not _is_address(given["host"]) else self.host

    client.close()
    return redis.RedisCluster(
        url=str(Address("redis", given["host"], given["port"])),  # only with a URL does it use `connection_class`
        username=given["username"],
        password=given["password"],
        connection_class=ToNode,
        dynamic_startup_nodes=False,  # the URL's name outlives the nodes' addresses
        retry=Retry(NoBackoff(), 1),
        **_COMMON,
    )


def _is_address(host: str) -> bool:
    return ":" in host or host.replace(".", "").isdecimal()


def is_cluster(client: Any) -> bool:
    return isinstance(client, redis.RedisCluster)


def _client(kind: Any, **settings: Any) -> Any:
    return redis.Redis.from_pool(redis.ConnectionPool(kind, **_COMMON, **settings))


def _tls(address: Address, given: dict[str, str]) -> Tls | None:
    if not address.scheme.startswith("rediss"):
        if idle := given.keys() & _OF_TLS:
            cause = f"{address} has {min(idle)}, and does not use TLS"
            raise TailraceError("pipeline file", cause, "begin the URL with rediss")
        return None
    ca, cert, key = (given.get(name) for name in _OF_TLS[:3])
    chain, name = given.get("ssl_cert_reqs", "required").lower(), given.get("ssl_check_hostname", "true").lower()
    if chain not in (("required",) if ca else ("required", "none")) or name not in ("true", "false"):
        remedy = "ssl_cert_reqs is required, or none without ssl_ca_certs; ssl_check_hostname is true or false"
        raise TailraceError("pipeline file", f"{address} has a TLS parameter with a value that it cannot have", remedy)
    return Tls(ca, cert, key, checks_chain=chain == "required", checks_name=name == "true")


@contextmanager
def faults(address: Address, login: str = "the user and password in the URL") -> Iterator[None]:
    try:
        yield
    except redis.AuthenticationError:
        raise Untrusted("redis", f"{address} refused the login", f"correct {login}") from None
    except (redis.RedisError, RedisClusterException) as error:
        if found := tls.refusal(error, "redis", address, "ssl_ca_certs", "ssl_certfile and ssl_keyfile"):
            raise found from None
        message = str(error).partition(", with args")[0]  # a server quotes a login that it does not understand
        remedy = "check the URL, that Redis is up, and whether it speaks TLS (rediss://)"
        if "SELECT is not allowed" in message:
            remedy = "end the URL in /0, since a cluster has only that database"
        elif isinstance(error, ClusterCrossSlotError | AskError):
            remedy = "let this user run CLUSTER SLOTS; behind a proxy that hides its shards, use a Redis with one shard"
        raise Unavailable("redis", f"{address}: {message}", remedy) from None
