"""A private MinIO, which is the tests' S3."""

from pathlib import Path

from tailrace.net import http
from tailrace_control.local.process import Child
from tailrace_control.local.programs import conda_prefix
from tailrace_control.local.server import HOST, Server


class MinIOServer(Server):
    """It has one bucket. The access key is `user`, and the secret key is `password`."""

    name = "MinIO"
    user = "tailrace"
    bucket = "lake"

    def __init__(self, folder: Path | str) -> None:
        super().__init__(folder, protected=True)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def _initialise(self, data: Path) -> None:
        (data / self.bucket).mkdir(parents=True)

    def _spawn(self) -> Child:
        environment = {
            "MINIO_ROOT_USER": self.user,
            "MINIO_ROOT_PASSWORD": self.password,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",  # or it would ask its makers for a newer version
        }
        options = f"--address={HOST}:{self.port}", f"--certs-dir={self.folder / 'certs'}", "--quiet"
        program = conda_prefix("minio") / "bin" / "minio"
        return Child([program, "server", *options, self.data], log=self.log, env=environment)

    def _answers(self) -> bool:
        try:
            return http.call("GET", f"{self.url}/minio/health/cluster", None)[0] == 200
        except OSError:
            return False
