"""The Hudi writer under the conformance suite, on a disk and on S3."""

from pathlib import Path

import pytest

from support import lake
from tailrace_control.conformance import Conformance
from tailrace_control.conformance.servers import serve
from tailrace_control.local.minio import MinIOServer
from tailrace_control.local.programs import jars
from tailrace_writers.targets.hudi.names import column_name, folder_name


@pytest.mark.slow
@pytest.mark.timeout(1800)
class TestHudi(Conformance):
    patience = 600

    @pytest.fixture(scope="class")
    @classmethod
    def target(cls, tmp_path_factory):
        url, rules = f"hudi://{tmp_path_factory.mktemp('lake')}", {"*.*": {"options": {"buckets": 2}}}
        return {"url": url, "options": lake.OPTIONS, "rules": rules}

    def read(self, target, name):
        return lake.read(Path(target["url"].removeprefix("hudi://"), *map(folder_name, name)))

    def column(self, name):
        return column_name(name)


class TestHudiOnS3(TestHudi):
    """Every client gets the endpoint and static keys, so that none looks for AWS or for a metadata service."""

    @pytest.fixture(scope="class")
    @classmethod
    def minio_server(cls, tmp_path_factory):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
            yield from serve(MinIOServer(tmp_path_factory.mktemp("minio")))

    @pytest.fixture(scope="class")
    @classmethod
    def target(cls, minio_server):
        server = cls.server = minio_server
        s3a = {
            "endpoint": server.url,
            "endpoint.region": lake.REGION,
            "path.style.access": "true",
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "access.key": server.user,
            "secret.key": server.password,
        }
        spark = lake.OPTIONS["spark"] | {f"spark.hadoop.fs.s3a.{key}": value for key, value in s3a.items()}
        spark["spark.driver.extraClassPath"] = ":".join(map(str, jars("s3a")))
        options = lake.OPTIONS | {"path": f"s3a://{server.bucket}/tables", "spark": spark}
        return {"url": "hudi://", "options": options, "rules": {"*.*": {"options": {"buckets": 2}}}}

    def read(self, target, name):
        return lake.read_s3(self.server, "/".join(["tables", *map(folder_name, name)]))
