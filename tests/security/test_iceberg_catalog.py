"""An Iceberg REST catalog gets a token only over verified TLS, and no error repeats it."""

import json
import ssl
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from tailrace_writers.targets.iceberg.writer import IcebergWriter


@pytest.fixture
def catalog(authority):
    """Yield the URL of a catalog that refuses every token and quotes it, and the tokens that it has seen."""
    seen = []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_response(401)
            self.end_headers()
            self.wfile.write(json.dumps({"error": {"message": seen[-1], "type": "Login", "code": 401}}).encode())

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*authority.issue("127.0.0.1"))
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"iceberg://127.0.0.1:{server.server_port}", seen
        server.shutdown()


def problem(url, **options):
    (found,) = IcebergWriter(url, IcebergWriter.Options(catalog={"token": "hush"}, **options), "a/b").problems([])
    assert "hush" not in str(found)
    return str(found)


@pytest.mark.slow
def test_the_token_needs_a_trusted_certificate(catalog, authority, stranger, monkeypatch):
    url, seen = catalog
    assert "not trusted" in problem(url, tls=True)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority.file))
    assert "ca_file" in problem(url, ca_file=str(stranger.file))
    assert not seen
    assert "its token" in problem(url, ca_file=str(authority.file)) and seen == ["Bearer hush"]
