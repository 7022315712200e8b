"""A TCP proxy on loopback, whose connections can be cut, stalled or silenced."""

import socket
import threading
from contextlib import contextmanager, suppress

from tailrace_control.local.server import HOST, free_port


class Proxy:
    """New connections go to the port `to`, which may be changed."""

    def __init__(self, to):
        self.to = to
        self.port = free_port()
        self._listener = socket.create_server((HOST, self.port), backlog=256)
        self._flowing = threading.Event()
        self._flowing.set()
        self._open = set()
        self._silent = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for end in list(self._open):
            _shut(end)

    def silence(self):
        """Today's connections carry nothing more, not even their end, as when a firewall forgets them."""
        self._silent |= self._open

    @contextmanager
    def stalled(self):
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    def close(self):
        _shut(self._listener)
        self._listener.close()
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._join, args=[self._listener.accept()[0]], daemon=True).start()

    def _join(self, client):
        with client, suppress(OSError), socket.create_connection((HOST, self.to)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._open |= {client, server}
            back = threading.Thread(target=self._carry, args=[server, client], daemon=True)
            back.start()
            self._carry(client, server)
            back.join()
            self._open -= {client, server}
            self._silent -= {client, server}

    def _carry(self, origin, destination):
        with suppress(OSError):
            while data := origin.recv(1 << 16):
                self._flowing.wait()
                if origin not in self._silent:
                    destination.sendall(data)
        self._flowing.wait()
        if origin not in self._silent:
            _shut(destination)


def _shut(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
