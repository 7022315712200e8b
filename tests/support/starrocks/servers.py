"""A frontend's two ports and a backend's, on loopback."""

import asyncio
import json
import re
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from mysql_mimic import ColumnType, MysqlServer, ResultColumn, Session
from mysql_mimic.errors import MysqlError

from support.starrocks.loads import Loads
from support.starrocks.sql import Catalog
from support.starrocks.tables import Refusal
from tailrace_control.local.server import HOST

_TRANSACTION = r"/api/transaction/(begin|load|prepare|commit|rollback)"


class StandIn:
    """Its user is `root`, with no password."""

    def __init__(self, version=(3, 5, 0)):
        self.lock = threading.RLock()
        self.catalog = Catalog(version)
        self.loads = Loads(self.catalog)
        self.backend_host = HOST  # as redirects name it
        self.backends_alive = True
        self.frontend_denies = False  # it answers 401 for a missing privilege, as it does to a plain Stream Load
        self.frontend, self.backend = (self._serve_http(handler) for handler in (_Frontend, _Backend))
        self._loop = asyncio.new_event_loop()
        self._sql = MysqlServer(session_factory=lambda: _Session(self), host=HOST, port=0)
        self._loop.run_until_complete(self._sql.start_server())
        self.port = self._sql.sockets()[0].getsockname()[1]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    @property
    def target(self):
        return {"url": f"starrocks://root@{HOST}:{self.port}", "options": {"http_port": self.frontend.server_port}}

    def _serve_http(self, handler):
        server = ThreadingHTTPServer((HOST, 0), handler)
        server.cluster = self
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    def close(self):
        self._loop.call_soon_threadsafe(self._sql.close)
        for server in (self.frontend, self.backend):
            server.shutdown()
            server.server_close()


class _Session(Session):
    def __init__(self, cluster):
        super().__init__()
        self._cluster = cluster

    async def handle_query(self, sql, attrs):
        try:
            with self._cluster.lock:
                result = self._cluster.catalog.run(sql)
        except Refusal as refusal:
            raise MysqlError(str(refusal), 1064) from None
        return result and (result[0], [ResultColumn(name, ColumnType.VARCHAR) for name in result[1]])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def reply(self, answer, status=200, **headers):
        body = json.dumps(answer).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def route(self, pattern):
        """The path's parts; or None, having refused."""
        if self.headers["Authorization"] != f"Basic {b64encode(b'root:').decode()}":
            self.reply({"status": "FAILED", "msg": "Access denied"}, 401, Connection="close")
        elif found := re.fullmatch(pattern, self.path):
            return [unquote(part) for part in found.groups()]
        else:
            self.reply(None, 404, Connection="close")
        return None


class _Frontend(_Handler):
    def handle_expect_100(self):
        return True

    def do_PUT(self):
        """It never reads a body."""
        cluster = self.server.cluster
        if not self.route(_TRANSACTION):
            return
        if self.headers["Expect"] != "100-continue":
            self.reply({"Status": "FAILED", "Message": "There is no 100-continue header"}, Connection="close")
        elif cluster.frontend_denies:
            self.reply({"status": "FAILED", "msg": "Access denied"}, 401, Connection="close")
        elif not cluster.backends_alive:
            self.reply({"Status": "FAILED", "Message": "No backend alive."}, Connection="close")
        else:
            location = f"http://{cluster.backend_host}:{cluster.backend.server_port}{self.path}"
            self.reply(None, 307, Location=location, Connection="close")

    def do_POST(self):
        self.do_PUT()

    def do_GET(self):
        cluster = self.server.cluster
        if parts := self.route(r"/api/([^/]+)/get_load_state\?label=(\w+)"):
            with cluster.lock:
                known = parts[0] in cluster.catalog.databases
                answer = {"state": cluster.loads.state(*parts)} if known else {"msg": "unknown database"}
            self.reply({"status": "OK" if known else "FAILED", **answer})


class _Backend(_Handler):
    def do_POST(self):
        self.do_PUT()

    def do_PUT(self):
        cluster, body = self.server.cluster, self.rfile.read(int(self.headers["Content-Length"] or 0))
        if parts := self.route(_TRANSACTION):
            with cluster.lock:
                answer = cluster.loads.request(*parts, self.headers, body)
            if answer:
                self.reply(answer)
            else:
                self.close_connection = True
