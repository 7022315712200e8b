"""A Kubernetes API server and its etcd, for tests. It validates and stores objects; nothing runs the pods."""

import json
import secrets
import ssl
import subprocess
from collections.abc import Callable
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tailrace_control.local.process import Child
from tailrace_control.local.programs import conda_prefix
from tailrace_control.local.server import HOST, Server


def _program(name: str) -> Path:
    return conda_prefix("kubernetes") / "bin" / name


def _is_ok(connect: Callable[[], HTTPConnection], path: str) -> bool:
    try:
        connection = connect()
        try:
            connection.request("GET", path)
            return connection.getresponse().status == 200
        finally:
            connection.close()
    except (OSError, HTTPException):
        return False


class EtcdServer(Server):
    name = "etcd"
    port_files = ("port", "peer-port")

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def _initialise(self, data: Path) -> None:
        data.mkdir(mode=0o700)

    def _spawn(self) -> Child:
        peer = f"http://{HOST}:{self._port('peer-port')}"
        options = {
            "data-dir": self.data,
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
        }
        return Child([_program("etcd"), *(f"--{key}={value}" for key, value in options.items())], log=self.log)

    def _answers(self) -> bool:
        return _is_ok(lambda: HTTPConnection(HOST, self.port, timeout=5), "/health")


class ApiServer(Server):
    name = "kube-apiserver"

    def __init__(self, folder: Path | str, etcd: EtcdServer) -> None:
        super().__init__(folder)
        self.kubeconfig = self.folder / "kubeconfig"
        self._etcd = etcd
        self._certificate = self.data / "apiserver.crt"  # it makes its own

    def kubectl(self, *arguments: str, input: str = "") -> subprocess.CompletedProcess[str]:
        own = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'cache'}"]
        return subprocess.run([_program("kubectl"), *own, *arguments], input=input, capture_output=True, text=True)

    @property
    def _token(self) -> str:
        return self._remembered("token", lambda: secrets.token_hex(24))

    def _initialise(self, data: Path) -> None:
        data.mkdir()
        key = rsa.generate_private_key(65537, 2048)
        (data / "accounts.key").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        (data / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")

    def _spawn(self) -> Child:
        cluster = {"server": f"https://{HOST}:{self.port}", "certificate-authority": str(self._certificate)}
        config = {
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self._token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
            "current-context": "local",
        }
        self._write("kubeconfig", json.dumps(config)).replace(self.kubeconfig)
        options = {
            "etcd-servers": self._etcd.url,
            "bind-address": HOST,
            "advertise-address": HOST,
            "secure-port": self.port,
            "cert-dir": self.data,
            "token-auth-file": self.data / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": "local",
            "service-account-key-file": self.data / "accounts.key",
            "service-account-signing-key-file": self.data / "accounts.key",
            "service-cluster-ip-range": "10.0.0.0/24",
            "endpoint-reconciler-type": "none",
        }
        argv = [f"--{key}={value}" for key, value in options.items()]
        return Child([_program("kube-apiserver"), *argv], log=self.log)

    def _answers(self) -> bool:
        def connect() -> HTTPConnection:
            context = ssl.create_default_context(cafile=self._certificate)
            return HTTPSConnection(HOST, self.port, timeout=5, context=context)

        return _is_ok(connect, "/readyz")
