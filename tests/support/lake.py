"""Hudi tables as PyPI's `hudi` reads them, which shares no code with the writer. It is imported only when used."""

import json
from pathlib import Path

from tailrace_writers.api import Changes, Rows

# The JVM starts sooner, and these tables are tiny.
OPTIONS = {
    "master": "local[2]",
    "spark": {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"},
}
REGION = "us-east-1"


def read(folder):
    from hudi import HudiTable

    if not Path(folder, ".hoodie/hoodie.properties").exists():
        return None
    return [row for batch in HudiTable(str(folder)).read() for row in batch.to_pylist()]


def read_s3(server, folder):
    from hudi import HudiTable
    from pyarrow.fs import FileType, S3FileSystem

    files = S3FileSystem(
        access_key=server.user, secret_key=server.password, endpoint_override=server.url, region=REGION
    )
    if files.get_file_info(f"{server.bucket}/{folder}/.hoodie/hoodie.properties").type is FileType.NotFound:
        return None
    storage = {
        "aws_endpoint": server.url,
        "aws_allow_http": "true",
        "aws_region": REGION,
        "aws_access_key_id": server.user,
        "aws_secret_access_key": server.password,
    }
    table = HudiTable(f"s3://{server.bucket}/{folder}", storage)
    return [row for batch in table.read() for row in batch.to_pylist()]


def commits(folder):
    """The extra metadata of each commit of rows, oldest first."""
    from hudi import HudiTable

    table = HudiTable(str(folder))
    timeline = table.get_timeline()
    instants = timeline.get_completed_deltacommits() if table.is_mor else timeline.get_completed_commits()
    found = (json.loads(timeline.get_instant_metadata_in_json(instant)) for instant in instants)
    return [metadata["extraMetadata"] for metadata in found]


def changes(name, batch):
    deletes, upserts = Rows(batch, removed=True, present=False), Rows(batch, removed=False, present=True)
    return Changes(name, batch.layout.table, None, deletes, upserts)
