"""Two readers of Iceberg tables that share no code with the writer, and Apache's own REST catalog.

They are ClickHouse's, in chdb, and Spark with iceberg-spark-runtime. Each is imported only when it is used.
"""

import os
import sqlite3
import subprocess
from contextlib import chdir, closing, contextmanager
from pathlib import Path

import pyarrow as pa
import pytest
import requests

from support.waiting import eventually
from support.writing import put, remove, write
from tailrace.fetching.programs import conda_prefix
from tailrace_control.local.programs import jars
from tailrace_control.local.server import free_port
from tailrace_writers.api import Fenced, Progress, TableName
from tailrace_writers.targets import hudi
from tailrace_writers.targets.iceberg.catalog import DATABASE, identifier
from tailrace_writers.targets.iceberg.writer import IcebergWriter

QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
NAME = TableName("shop", "orders")


def java_home():
    """Spark 4.0 and Hadoop need an older Java than Kafka has."""
    return conda_prefix(Path(hudi.__file__).with_name("pins"), "java-17", otherwise="install Java 17") / "lib" / "jvm"


def metadata_file(folder, name):
    """Return the location of the table's current metadata, from the SQLite catalog in the folder, or None."""
    if not Path(folder, DATABASE).exists():
        return None
    with closing(sqlite3.connect(Path(folder, DATABASE), timeout=60)) as catalog:
        query = "SELECT metadata_location FROM iceberg_tables WHERE table_namespace = ? AND table_name = ?"
        found = catalog.execute(query, identifier(name)).fetchone()
    return found and found[0]


def read(folder, name, select="*", minio=None):
    """Return what ClickHouse reads, as dicts, or None if there is no such table."""
    import chdb

    if (location := metadata_file(folder, name)) is None:
        return None
    table, _, file = location.removeprefix("file:").rpartition("/metadata/")
    if minio:
        source = f"icebergS3('{minio.url}/{table.removeprefix('s3://')}/', '{minio.user}', '{minio.password}'"
    else:
        source = f"icebergLocal('/{table.lstrip('/')}/'"
    query = f"SELECT {select} FROM {source}, SETTINGS iceberg_metadata_file_path = 'metadata/{file}')"
    with chdir(folder):  # it reads only files under its working folder
        answer = chdb.query(f"{query} SETTINGS output_format_arrow_string_as_string = 0", "Arrow").bytes()
    return pa.ipc.open_file(answer).read_all().to_pylist() if answer else []


def s3_options(minio):
    """With an endpoint, a region and keys, no client looks for AWS or for a metadata service."""
    return {
        "warehouse": f"s3://{minio.bucket}/tables",
        "s3.endpoint": minio.url,
        "s3.region": "us-east-1",
        "s3.access-key-id": minio.user,
        "s3.secret-access-key": minio.password,
    }


@contextmanager
def rest_catalog(folder):
    """Run Apache's REST servlet on loopback, over a SQLite catalog in the folder, and yield its port."""
    port, source = free_port(), Path(__file__).with_name("RestCatalog.java")
    path = os.pathsep.join(map(str, jars("iceberg-rest")))
    command = [java_home() / "bin" / "java", *QUICK_JVM, "-cp", path, source, str(port), folder]
    with Path(folder, "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:

        def answers():
            assert server.poll() is None, Path(folder, "log").read_text()
            try:
                return requests.get(f"http://127.0.0.1:{port}/v1/config", timeout=5).ok
            except requests.ConnectionError:
                return False

        try:
            eventually(answers, 120)
            yield port
        finally:
            server.kill()


@contextmanager
def spark(port):
    """Yield a Spark session whose catalog `lake` is the REST catalog on that port."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.extraClassPath": str(jars("iceberg-spark")[0]),
        "spark.driver.extraJavaOptions": " ".join(QUICK_JVM),
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "rest",
        "spark.sql.catalog.lake.uri": f"http://127.0.0.1:{port}",
        "spark.sql.catalog.lake.cache-enabled": "false",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_HOME", str(java_home()))
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    try:
        yield session
    finally:
        gateway = SparkContext._gateway  # a later session needs a JVM with its own class path
        session.stop()
        gateway.shutdown()
        gateway.proc.kill()
        gateway.proc.wait()
        SparkContext._gateway = SparkContext._jvm = None


class Intents:
    """A writer's proof that it is no zombie."""

    replaced = False

    def record(self, key, body):
        if self.replaced:
            raise Fenced("kafka", "another process has taken over")


class Driver:
    """Drives a writer as the runtime would, for one table."""

    def __init__(self, url, table, name=NAME, **options):
        self.writer = IcebergWriter(url, IcebergWriter.Options(**options), "shop/lake")
        self.writer.intents = Intents()
        self.table, self.name, self.seq, self.pipeline = table, name, 0, "one"

    def create(self, **options):
        self.writer.create(self.name, self.table, IcebergWriter.TableOptions(**options))
        return self

    def write(self, upserts=(), deletes=()):
        """Deletes are given by the values of the first column, which must be the key."""
        rest = [None] * (len(self.table.columns) - 1)
        events = [remove(self.table, self.seq + n, key, *rest) for n, key in enumerate(deletes, 1)]
        events += [put(self.table, self.seq + n, *row) for n, row in enumerate(upserts, len(events) + 1)]
        self.seq += len(events)
        write(self.writer, self.name, self.table, *events)

    def flush(self):
        self.writer.progress = Progress(self.pipeline, self.seq, f"binlog.000001:{self.seq}")
        self.writer.flush()

    def commit(self, upserts=(), deletes=()):
        self.write(upserts, deletes)
        self.flush()

    def alter(self, new):
        if done := self.writer.alter(self.name, self.table, new, IcebergWriter.TableOptions()):
            self.table = new
        return done

    def rows(self):
        return sorted(self.writer.read_back(self.name, self.table, None))

    @property
    def stored(self):
        return self.writer._lake.catalog.load_table(identifier(self.name))

    def scanned(self):
        """Return the rows as pyiceberg's own scan gives them, which the writer does not use."""
        return sorted(tuple(row.values()) for row in self.stored.scan().to_arrow().to_pylist())
