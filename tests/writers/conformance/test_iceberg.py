"""The Iceberg writer under the conformance suite, as ClickHouse reads its tables."""

from datetime import timedelta

import pytest

from support import iceberg
from tailrace_control.conformance import Conformance
from tailrace_control.conformance.servers import serve
from tailrace_control.local.minio import MinIOServer


@pytest.mark.slow
class TestIceberg(Conformance):
    minio = None

    @pytest.fixture(scope="class")
    @classmethod
    def target(cls, tmp_path_factory):
        cls.folder = tmp_path_factory.mktemp("lake")
        return {"url": f"iceberg://{cls.folder}", "flush": "2s"}

    def read(self, target, name):
        return iceberg.read(self.folder, name, minio=self.minio)

    def parse(self, type, value):
        if type == "time" and value is not None:
            value = timedelta(microseconds=value)
        elif isinstance(value, bytes) and not any(word in type for word in ("binary", "blob", "geometry", "point")):
            value = value.decode()
        return super().parse(type, value)


class TestIcebergOnS3(TestIceberg):
    @pytest.fixture(scope="class")
    @classmethod
    def target(cls, tmp_path_factory):
        cls.folder = tmp_path_factory.mktemp("catalog")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
            for cls.minio in serve(MinIOServer(tmp_path_factory.mktemp("minio"))):
                yield {
                    "url": f"iceberg://{cls.folder}",
                    "flush": "2s",
                    "options": {"catalog": iceberg.s3_options(cls.minio)},
                }


class TestIcebergByRest(TestIceberg):
    @pytest.fixture(scope="class")
    @classmethod
    def target(cls, tmp_path_factory):
        cls.folder = tmp_path_factory.mktemp("lake")
        with iceberg.rest_catalog(cls.folder) as port:
            yield {"url": f"iceberg://127.0.0.1:{port}", "flush": "2s"}
