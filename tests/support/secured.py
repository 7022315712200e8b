"""Real servers that take only TLS and a password. Their certificates are for `localhost`, and not for its address."""

import os
import shutil

import redis

from support.waiting import eventually
from tailrace_control.local.kafka import KafkaServer
from tailrace_control.local.process import Child
from tailrace_control.local.programs import conda_prefix
from tailrace_control.local.server import HOST, free_port, is_free

MARK = "Zq7hush"  # in every password, and the same in each encoding of one
PASSWORD, WRONG = f"{MARK}/@:#%?{MARK}", f"{MARK}/@:#%?wrong{MARK}"


def secure_postgresql(server, certificate, key):
    owner = server.data.stat()
    for name, file in {"server.crt": certificate, "server.key": key}.items():
        os.chown(shutil.copy(file, server.data / name), owner.st_uid, owner.st_gid)
    (server.data / "pg_hba.conf").write_text(f"host all postgres {HOST}/32 trust\nhostssl all app {HOST}/32 md5\n")
    with server.connect() as connection:
        connection.execute(f"CREATE ROLE app SUPERUSER LOGIN PASSWORD '{PASSWORD}'")
        connection.execute("ALTER SYSTEM SET ssl = on")
    server.stop()
    return server.start()


def secured_kafka(folder, certificate, key):
    """Its `address` stays open, for the test's own clients."""
    broker = KafkaServer(folder)
    broker.secure_port = free_port()
    (folder / "keys.pem").write_bytes(key.read_bytes() + certificate.read_bytes())
    controller, plain = f"CONTROLLER://{HOST}:{broker._port('controller-port')}", f"PLAINTEXT://{broker.address}"
    broker.settings = {
        "listeners": f"{plain},SASL_SSL://{HOST}:{broker.secure_port},{controller}",
        "advertised.listeners": f"{plain},SASL_SSL://localhost:{broker.secure_port}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "keys.pem",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            f'org.apache.kafka.common.security.plain.PlainLoginModule required user_app="{PASSWORD}";'
        ),
    }
    return broker


class SecuredRedis:
    """With `sentinel`, it is one."""

    def __init__(self, folder, authority, files, *settings, sentinel=False):
        self.port, self._authority = free_port(), authority
        config = folder / f"{self.port}.conf"
        tls = [f"tls-cert-file {files[0]}", f"tls-key-file {files[1]}", f"tls-ca-cert-file {authority.file}"]
        tls += ["port 0", f"tls-port {self.port}", "tls-auth-clients no", "tls-replication yes"]
        own = [f"bind {HOST}", f'requirepass "{PASSWORD}"', f"dir {folder}"]
        own += [] if sentinel else [f'masterauth "{PASSWORD}"', 'save ""', f"dbfilename {self.port}.rdb"]
        config.write_text("\n".join([*tls, *own, *settings, ""]))
        program = [conda_prefix("redis") / "bin" / "redis-server", config, *["--sentinel"] * sentinel]
        self.child = Child(program, log=folder / f"{self.port}.log", env={"LC_ALL": "C"})
        eventually(lambda: not is_free(self.port) or not self.child.alive)
        assert self.child.alive, (folder / f"{self.port}.log").read_text()

    def client(self):
        trust = {"ssl": True, "ssl_ca_certs": str(self._authority.file), "ssl_check_hostname": False}
        return redis.Redis(HOST, self.port, password=PASSWORD, **trust)

    def close(self):
        self.child.kill()
