"""Pinned files, and fetching them from their repository or the user's mirror of it."""

import hashlib
import os
import time
from base64 import b64encode
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from threading import Event
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

from tailrace.errors import TailraceError

_ATTEMPTS = 3
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}


@dataclass(frozen=True)
class Repository:
    url: str
    mirror_variable: str

    @property
    def base(self) -> str:
        """Return the URL to fetch from. A mirror's may hold a password."""
        return (os.environ.get(self.mirror_variable) or self.url).rstrip("/")


CONDA_FORGE = Repository("https://conda.anaconda.org/conda-forge", "TAILRACE_CONDA_MIRROR")
MAVEN_CENTRAL = Repository("https://repo.maven.apache.org/maven2", "TAILRACE_MAVEN_MIRROR")


@dataclass(frozen=True)
class Pin:
    sha256: str
    size: int
    url: str

    @classmethod
    def parse(cls, line: str) -> "Pin":
        sha256, size, url = line.split()
        return cls(sha256, int(size), url)

    def __str__(self) -> str:
        return f"{self.sha256} {self.size:>9} {self.url}"

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download(pins: Sequence[Pin], repository: Repository, folder: Path) -> list[Path]:
    """Fetch into `folder` what it lacks. Every path returned has its pinned checksum."""
    abandoned = Event()
    pool = ThreadPoolExecutor(6)
    try:
        return list(pool.map(lambda pin: _fetch(pin, repository, folder / pin.name, abandoned), pins))
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def _fetch(pin: Pin, repository: Repository, path: Path, abandoned: Event) -> Path:
    if path.exists() and sha256_of(path) == pin.sha256:
        return path
    request = _request(pin, repository)
    for attempt in range(_ATTEMPTS):
        time.sleep(attempt / 2)
        try:
            with urlopen(request, timeout=30) as response, path.open("wb") as file:
                while file.tell() <= pin.size and not abandoned.is_set() and (block := response.read1(1 << 20)):
                    file.write(block)
        except HTTPError as error:
            error.close()
            problem = f"HTTP status {error.code}"
            if error.code not in _PASSING_STATUSES:
                break
        except (OSError, HTTPException) as error:
            problem = str(getattr(error, "reason", error))
        else:
            if sha256_of(path) == pin.sha256:
                return path
            problem = "its SHA-256 is not the pinned one"
        if abandoned.is_set():
            break
    path.unlink(missing_ok=True)
    raise TailraceError(
        "tailrace",
        f"cannot fetch {request.full_url}: {problem}",
        f"check the network, or set {repository.mirror_variable} to a mirror of {repository.url}",
    )


def _request(pin: Pin, repository: Repository) -> Request:
    """Build the request.

    A mirror's user and password move from its URL to a header, so that no message or redirect shows them.
    """
    try:
        url = urlsplit(repository.base + pin.url.removeprefix(repository.url))
        valid = url.scheme == "file" or (url.scheme in ("http", "https") and url.hostname and url.port != 0)
    except ValueError:
        valid = False
    if not valid:
        raise TailraceError(
            "tailrace", f"{repository.mirror_variable} is not a valid URL", "give an https://, http:// or file:// URL"
        )
    request = Request(url._replace(netloc=url.netloc.rpartition("@")[2]).geturl(), headers={"User-Agent": "tailrace"})
    if url.username:
        credentials = unquote(f"{url.username}:{url.password or ''}").encode()
        request.add_unredirected_header("Authorization", f"Basic {b64encode(credentials).decode()}")
    return request
