"""ClickHouse's HTTP interface, as far as clickhouse-connect uses it, in front of chdb. The engine runs every statement.

Run it as: python front.py FOLDER PORT [--config FILE] [--password TEXT] [--certificate FILE --key FILE]
"""

import argparse
import re
import ssl
import tempfile
from base64 import b64encode
from contextlib import ExitStack, closing
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

_OF_HTTP = {"query", "query_id", "database", "wait_end_of_query", "client_protocol_version", "session_id"}
_OF_HTTP |= {"session_check"}
_INSERT = re.compile(rb"(INSERT INTO .*?) FORMAT (\w+)\n", re.DOTALL)
_FORMAT = re.compile(r"\s+FORMAT (\w+)\s*$")


def text(value):
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(size := int(self.headers.get("Content-Length", 0)))
        if len(body) < size:
            return
        if self.server.login and self.headers.get("Authorization") != self.server.login:
            self._reply(403, b"Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)", "516")
            return
        try:
            with closing(chdb.connect(self.server.engine)) as session, ExitStack() as files:
                result = self._run(session, dict(parse_qsl(urlsplit(self.path).query)), body, files)
        except Exception as error:
            code = re.search(r"Code: (\d+)", str(error))
            self._reply(500, str(error).encode(), code[1] if code else "1001")
        else:
            self._reply(200, result)

    def _run(self, session, parameters, body, files):
        def load(insert, format, data):
            file = files.enter_context(tempfile.NamedTemporaryFile(buffering=0))  # noqa: SIM115
            file.write(data)
            session.query(f"{insert} FROM INFILE {text(file.name)} FORMAT {format}")

        if "session_check" in parameters and parameters["session_id"] not in self.server.sessions:
            raise LookupError("Code: 372. DB::Exception: Session not found. (SESSION_NOT_FOUND)")
        self.server.sessions.add(parameters.get("session_id"))
        external = {}
        if (type := self.headers.get("Content-Type", "")).startswith("multipart/"):
            form, body = BytesParser().parsebytes(f"Content-Type: {type}\r\n\r\n".encode() + body), b""
            external = {part.get_param("name", header="Content-Disposition"): part for part in form.get_payload()}
        for name, part in external.items():
            session.query(f"CREATE TEMPORARY TABLE {name} ({parameters.pop(f'{name}_structure')})")
            load(f"INSERT INTO {name}", parameters.pop(f"{name}_format"), part.get_payload(decode=True))
        if settings := [f"{name} = {text(value)}" for name, value in parameters.items() if name not in _OF_HTTP]:
            session.query(f"SET {', '.join(settings)}")
        statement = f"{parameters['query']}\n".encode() + body if "query" in parameters else body
        if insert := _INSERT.match(statement):
            load(insert[1].decode(), insert[2].decode(), memoryview(statement)[insert.end() :])
            return b""
        format = _FORMAT.search(sql := statement.decode())
        return session.query(sql[: format.start()] if format else sql, format[1] if format else "TabSeparated").bytes()

    def _reply(self, status, body, code=None):
        self.send_response(status)
        if code:
            self.send_header("X-ClickHouse-Exception-Code", code)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def main():
    parser = argparse.ArgumentParser()
    for name in ("folder", "port", "--config", "--password", "--certificate", "--key"):
        parser.add_argument(name)
    given = parser.parse_args()
    engine = given.folder + (f"?config-file={given.config}" if given.config else "")
    with closing(chdb.connect(engine)):  # the engine lives for as long as a connection does
        server = ThreadingHTTPServer(("127.0.0.1", int(given.port)), Handler)
        server.engine, server.sessions = engine, set()
        server.login = given.password and "Basic " + b64encode(f"default:{given.password}".encode()).decode()
        if given.certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(given.certificate, given.key)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
