"""Turns the errors of catalogs and file systems into ours. Their text is left out, since it may quote a secret."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa  # type: ignore[import-untyped]
from pyiceberg import exceptions

from tailrace.errors import Untrusted
from tailrace.net import tls
from tailrace_writers.api import Missing, Refused, TailraceError, Unavailable

COPY_AGAIN = "run: tailrace recopy FILE TABLE --target TARGET; if that fails, first drop the table in the catalog"

_LOGIN = (exceptions.UnauthorizedError, exceptions.AuthorizationExpiredError, exceptions.OAuthError)
_GONE = (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError)
_REFUSALS = (exceptions.BadRequestError, exceptions.TableAlreadyExistsError, exceptions.ValidationError)
_OUR_OWN = (AssertionError, AttributeError, LookupError, NameError, TypeError)


@contextmanager
def faults(doing: str) -> Iterator[None]:
    try:
        yield
    except (TailraceError, *_OUR_OWN):
        raise
    except Exception as error:
        raise explained(error, doing) from None


def explained(error: Exception, doing: str) -> TailraceError:
    reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else type(error).__name__
    cause = f"cannot {doing} ({reason})"
    if untrusted := tls.refusal(error, "target", "the catalog", "the option ca_file", "the option cert_file"):
        return untrusted
    if isinstance(error, _GONE):
        return Missing("target", f"cannot {doing}, since it is not in the catalog")
    if isinstance(error, _LOGIN):
        return Untrusted("target", cause, "correct the catalog's user and password, or its token")
    if isinstance(error, exceptions.ForbiddenError | PermissionError) or "ACCESS_DENIED" in str(error):
        return Refused("target", cause, "let the writer read and write the table and its files")
    if isinstance(error, pa.ArrowInvalid | pa.ArrowNotImplementedError):
        return Refused("target", f"{cause}: a file of it may be damaged", COPY_AGAIN)
    if isinstance(error, _REFUSALS):
        return Refused("target", cause, "see the catalog's log, then run: tailrace resume FILE TARGET")
    return Unavailable("target", cause, "check that the catalog and its storage are up, and the options that name them")
