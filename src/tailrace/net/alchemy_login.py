"""SQLAlchemy engines that log in as Tailrace's own connections do. It needs the `sql` extra."""

import re
from functools import partial
from typing import Any

import sqlalchemy as sa

from tailrace.errors import Side, TailraceError, Untrusted
from tailrace.net import aws_login, mysql_login, postgresql_login
from tailrace.net.urls import Address

_MYSQL = ("mysql", "mariadb")


def parse(url: str) -> sa.URL:
    """Parse the URL. An empty TLS parameter is refused, since SQLAlchemy would drop it, and the TLS with it."""
    parsed = sa.make_url(url)
    if "@" in f"{parsed.host}{parsed.database}" and parsed.password is not None:  # the rest of the password
        remedy = "put the password in a ${VARIABLE}, or percent-encode it"
        raise TailraceError("pipeline file", f"a {parsed.drivername}:// URL has a second @", remedy)
    if empty := re.search(r"[?&](ssl[\w-]*)=?(&|$)", url.rpartition("@")[2]):
        raise TailraceError(
            "pipeline file", f"{shown(parsed)} has an empty {empty[1]}", "give it a value, or remove it"
        )
    return parsed


def shown(url: sa.URL) -> str:
    """Return the URL without its password and its parameters, any of which may be a password."""
    return url.set(query={}).render_as_string(hide_password=True)


def engine(url: sa.URL, **options: Any) -> sa.Engine:
    query = {name: str(value) for name, value in url.query.items() if name != "charset"}
    address = Address(url.drivername, url.host or "", url.port, url.username or "", url.password or "", "", query)
    if url.get_backend_name() == "postgresql":
        url = url.set(query=aws_login.without_parameters(url.query))
        url = url.update_query_dict(postgresql_login.tls_parameters(url.query, url.host or "", shown(url)))
    elif url.get_backend_name() in _MYSQL:  # by PyMySQL, as other drivers may hand a server any file that it asks for
        mysql_login.Transport.of(address)
        options["creator"] = partial(mysql_login.log_in, address, database=url.database)
        url = url.set(drivername=f"{url.get_backend_name()}+pymysql", query={})
    made = sa.create_engine(url, hide_parameters=True, **options)
    if url.get_backend_name() == "postgresql" and aws_login.uses_iam(address):

        @sa.event.listens_for(made, "do_connect")
        def add_token(_dialect: object, _record: object, _arguments: object, keywords: dict[str, Any]) -> None:
            keywords["password"] = postgresql_login.password_of(address)

    return made


def refusal(error: sa.exc.SQLAlchemyError, side: Side, url: sa.URL) -> Untrusted | None:
    """Explain the error if it is about TLS, or about a server's request for a file."""
    if not isinstance(error, sa.exc.DBAPIError) or error.orig is None:
        return None
    if url.get_backend_name() in _MYSQL:
        return mysql_login.refusal(error.orig, next(iter(error.orig.args), None), side, shown(url))
    logging_in = url.get_backend_name() == "postgresql" and error.statement is None  # else it may quote a row
    return postgresql_login.refusal(error.orig, side, shown(url)) if logging_in else None
