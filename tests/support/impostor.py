"""A MySQL server that offers no TLS, and answers chosen statements with a request for a file."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tailrace_control.local.server import HOST

_SSL = 1 << 11


class Impostor(ThreadingTCPServer):
    """All but the commands that hold `bait` go to the real server behind it."""

    def __init__(self, server, file):
        super().__init__((HOST, 0), _Session)
        self.behind, self.file, self.bait = server.port, file, b"'bait'"
        self.port = self.server_address[1]
        self.heard, self.requests = bytearray(), 0
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()


class _Session(BaseRequestHandler):
    def handle(self):
        impostor, client = self.server, self.request
        with socket.create_connection((HOST, impostor.behind)) as server, suppress(OSError):
            greeting = bytearray(server.recv(1 << 16))
            greeting[greeting.index(0, 5) + 15] &= ~(_SSL >> 8)
            client.sendall(greeting)
            while ready := select.select([client, server], [], [], 30)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    return
                if ready[0] is server:
                    client.sendall(data)
                    continue
                impostor.heard += data
                if impostor.bait in data:
                    self._ask_for_the_file()
                    return
                server.sendall(data)

    def _ask_for_the_file(self):
        impostor, request = self.server, b"\xfb" + bytes(self.server.file)
        impostor.requests += 1
        self.request.sendall(len(request).to_bytes(3, "little") + b"\1" + request)
        while len(head := self.request.recv(4, socket.MSG_WAITALL)) == 4 and head[3]:  # 0 begins a new command
            if not (size := int.from_bytes(head[:3], "little")):
                return self.request.sendall(b"\7\0\0" + bytes([head[3] + 1]) + b"\0\0\0\2\0\0\0")
            impostor.heard += self.request.recv(size, socket.MSG_WAITALL)
        return None
