"""Fetching into the cache, from a mirror that the test serves."""

import hashlib
import json
import platform
import re
import threading
from base64 import b64encode
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tailrace.errors import TailraceError
from tailrace.fetching import programs as fetching
from tailrace.fetching.cache import built
from tailrace.fetching.download import CONDA_FORGE, MAVEN_CENTRAL, Pin
from tailrace.fetching.programs import conda_prefix, read_pins
from tailrace_control.local import programs
from tailrace_control.local.mysql import VERSIONS
from tailrace_control.local.repin import CONDA, MAVEN, MAVEN_ARCHIVES, folder_of

JAR = b"the jar's bytes"


class Mirror(ThreadingHTTPServer):
    """Gives its `replies` in turn, repeating the last. A number is an error status."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.replies: list[bytes | int] = [JAR]
        self.requests: list[tuple[str, str]] = []


class Handler(BaseHTTPRequestHandler):
    server: Mirror

    def do_GET(self) -> None:
        self.server.requests.append((self.path, self.headers["Authorization"]))
        replies = self.server.replies
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        self.send_response_only(reply if isinstance(reply, int) else 200)
        self.send_header("Content-Length", str(len(JAR)))
        self.end_headers()
        if isinstance(reply, bytes):
            self.wfile.write(reply)


@pytest.fixture
def mirror(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Mirror]:
    pin = Pin(hashlib.sha256(JAR).hexdigest(), len(JAR), f"{MAVEN_CENTRAL.url}/org/a/1/a-1.jar")
    (tmp_path / "maven").mkdir()
    (tmp_path / "maven" / "sample.txt").write_text(f"{pin}\n")
    monkeypatch.setattr(programs, "PINS", tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Mirror() as server:
        monkeypatch.setenv("TAILRACE_MAVEN_MIRROR", f"http://me:hush%40@127.0.0.1:{server.server_port}/m2/")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_concurrent_callers_share_one_fetch(mirror: Mirror, capsys: pytest.CaptureFixture[str]) -> None:
    with ThreadPoolExecutor(4) as pool:
        contents = list(pool.map(lambda _: programs.jars("sample")[0].read_bytes(), range(4)))
    assert contents == [JAR] * 4
    assert mirror.requests == [("/m2/org/a/1/a-1.jar", f"Basic {b64encode(b'me:hush@').decode()}")]
    assert capsys.readouterr().err.count("fetching sample") == 1


def test_passing_faults_are_retried(mirror: Mirror) -> None:
    mirror.replies = [503, JAR[:4], JAR]
    assert programs.jars("sample")[0].read_bytes() == JAR


@pytest.mark.parametrize(("reply", "cause"), [(404, "status 404"), (JAR.upper(), "SHA-256")])
def test_a_failed_fetch_says_why_and_leaves_nothing_behind(mirror: Mirror, reply: bytes | int, cause: str) -> None:
    mirror.replies = [reply]
    with pytest.raises(TailraceError, match=f"(?s){cause}.*TAILRACE_MAVEN_MIRROR") as caught:
        programs.jars("sample")
    assert "hush" not in str(caught.value)
    mirror.replies = [JAR]
    assert programs.jars("sample")[0].read_bytes() == JAR


@pytest.mark.usefixtures("mirror")
@pytest.mark.parametrize("url", ["127.0.0.1/m2", "http://me:hush@127.0.0.1:port/m2"])
def test_a_malformed_mirror_is_named(monkeypatch: pytest.MonkeyPatch, url: str) -> None:
    monkeypatch.setenv("TAILRACE_MAVEN_MIRROR", url)
    with pytest.raises(TailraceError, match="TAILRACE_MAVEN_MIRROR is not a valid URL"):
        programs.jars("sample")


def test_an_interrupted_build_starts_again_with_its_downloads(tmp_path: Path) -> None:
    folder = tmp_path / "program"

    def interrupted(scratch: Path) -> None:
        (scratch / "download").write_text("kept")
        (folder / "half").touch()
        raise KeyboardInterrupt

    def finish(scratch: Path) -> None:
        (scratch / "download").rename(folder / "whole")

    with pytest.raises(KeyboardInterrupt):
        built(folder, interrupted)
    assert {path.name for path in built(folder, finish).iterdir()} == {"whole", ".complete"}


def test_an_unwritable_cache_names_the_remedy(tmp_path: Path) -> None:
    (tmp_path / "file").touch()
    with pytest.raises(TailraceError, match="XDG_CACHE_HOME"):
        built(tmp_path / "file" / "program", lambda _: None)


def test_every_program_is_pinned_to_its_public_repository() -> None:
    assert {f"mysql-{version}" for version in VERSIONS if version != "mariadb"} <= CONDA.keys()
    maven = MAVEN | MAVEN_ARCHIVES
    for names, subfolder, repository in ((CONDA, "linux-64", CONDA_FORGE), (maven, "maven", MAVEN_CENTRAL)):
        for name in names:
            pins = read_pins(folder_of(name) / subfolder / f"{name}.txt")
            assert pins
            assert all(re.fullmatch("[0-9a-f]{64}", pin.sha256) and pin.url.startswith(repository.url) for pin in pins)


@pytest.fixture
def channel(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A Mac, and a mirror that has two versions of a program for it. Only Linux's list is shipped."""
    folder, records = tmp_path / "channel", {}
    for subdir in ("channel/osx-arm64", "channel/noarch", "linux-64"):
        (tmp_path / subdir).mkdir(parents=True)
    for name, version, depends in (("db", "8.4.1", ["lib"]), ("db", "9.0", []), ("lib", "1", [])):
        file = folder / "osx-arm64" / f"{name}-{version}-0.conda"
        file.write_text(file.name)
        records[file.name] = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": depends}
        records[file.name] |= {"subdir": "osx-arm64", "size": len(file.name)}
        records[file.name] |= {"sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
    for subdir, packages in (("osx-arm64", records), ("noarch", {})):
        (folder / subdir / "repodata.json").write_text(json.dumps({"packages": {}, "packages.conda": packages}))
    (tmp_path / "linux-64" / "db.txt").write_text("# db=8.4: SHA-256, bytes, URL.\n")
    (tmp_path / "linux-64" / "old.txt").write_text("# db=5.7: SHA-256, bytes, URL.\n")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("TAILRACE_CONDA_MIRROR", folder.as_uri())
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    return folder


def test_a_platform_without_a_list_is_pinned_once(channel: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    linked = []
    monkeypatch.setattr(fetching, "_link", lambda _, __, archives: linked.extend(each.name for each in archives))
    prefix = conda_prefix(channel.parent, "db", otherwise="")
    (channel / "osx-arm64" / "repodata.json").unlink()
    assert conda_prefix(channel.parent, "db", otherwise="") == prefix
    assert linked == ["db-8.4.1-0.conda", "lib-1-0.conda"]


def test_a_file_that_differs_from_the_index_is_refused(channel: Path) -> None:
    (channel / "osx-arm64" / "lib-1-0.conda").write_text("other")
    with pytest.raises(TailraceError, match="SHA-256"):
        conda_prefix(channel.parent, "db", otherwise="")


def test_a_program_with_no_build_is_named(channel: Path) -> None:
    with pytest.raises(TailraceError, match=r"(?s)cannot find db=5\.7 for osx-arm64.*bring your own"):
        conda_prefix(channel.parent, "old", otherwise="bring your own")


def test_an_index_that_cannot_be_read_hides_the_mirrors_password(
    channel: Path, mirror: Mirror, monkeypatch: pytest.MonkeyPatch
) -> None:
    mirror.replies = [403]
    monkeypatch.setenv("TAILRACE_CONDA_MIRROR", f"http://me:hush@127.0.0.1:{mirror.server_port}/conda")
    with pytest.raises(TailraceError, match="cannot find db") as caught:
        conda_prefix(channel.parent, "db", otherwise="")
    assert "hush" not in str(caught.value)
    assert {login for _, login in mirror.requests} == {f"Basic {b64encode(b'me:hush').decode()}"}
