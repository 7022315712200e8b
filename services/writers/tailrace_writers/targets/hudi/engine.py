"""The operations on a table that Hudi itself carries out."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
from pyspark.sql.pandas.types import from_arrow_schema

from tailrace_writers.targets.hudi import spark
from tailrace_writers.targets.hudi.layout import Layout
from tailrace_writers.targets.hudi.model import KEY, SEQ
from tailrace_writers.targets.hudi.options import HudiOptions

# By default these run scores of tasks, however few the cores.
_PARALLELISM = ("hoodie.global.simple.index.parallelism", "hoodie.global.index.reconcile.parallelism")

_SCANNED_ROWS = 200_000


class Engine:
    def __init__(self, options: HudiOptions) -> None:
        self._options = options

    def create(self, folder: str, layout: Layout) -> None:
        """Create the table, with no Spark job and no commit."""
        session, model = spark.session(self._options), layout.model
        with spark.faults(f"create {folder}"):
            hudi = session._jvm.org.apache.hudi
            columns = session._jsparkSession.parseDataType(from_arrow_schema(model.schema).json())
            schema = hudi.HoodieSchemaConversionUtils.convertStructTypeToHoodieSchema(
                columns, f"{layout.name}_record", f"hoodie.{layout.name}"
            )
            (
                hudi.common.table.HoodieTableMetaClient.newTableBuilder()
                .setTableName(layout.name)
                .setTableType(layout.options.type.upper())
                .setTableCreateSchema(schema.toString())
                .setRecordKeyFields(KEY)
                .setOrderingFields(SEQ)
                .setRecordMergeMode(hudi.common.config.RecordMergeMode.EVENT_TIME_ORDERING)
                .setKeyGeneratorClassProp(layout.key_generator)
                .setPartitionFields(",".join(model.partitions) or None)
                .setHiveStylePartitioningEnable(True)
                .setUrlEncodePartitioning(True)
                .setCommitTimezone(hudi.common.model.HoodieTimelineTimeZone.UTC)
                .initTable(_storage(session), folder)
            )

    def commit(self, folder: str, layout: Layout, rows: Any, metadata: dict[str, str]) -> None:
        """Commit the rows. Compaction and cleaning follow when they are due.

        Without rows, it records their schema and compacts at once, since not all readers take logs of an older schema.
        """
        session = spark.session(self._options)
        with spark.faults(f"commit to {folder}", rows=True):
            frame = session.createDataFrame(rows, from_arrow_schema(rows.schema))
            settings = dict.fromkeys(_PARALLELISM, session.sparkContext.defaultParallelism) | layout.settings(
                self._options
            )
            settings |= {} if len(rows) else {"hoodie.compact.inline.max.delta.commits": "1"}
            frame.write.format("hudi").options(**settings, **metadata).mode("append").save(folder)

    def highest_seq(self, folder: str) -> int:
        """Return the highest seq in the metadata of the table's commits.

        Compactions have none, and old commits are archived.
        """
        session = spark.session(self._options)
        with spark.faults(f"read the timeline of {folder}"):
            tables = session._jvm.org.apache.hudi.common.table
            client = tables.HoodieTableMetaClient.builder().setConf(_storage(session)).setBasePath(folder).build()
            timeline = client.getCommitsTimeline().filterCompletedInstants()
            found = (tables.timeline.TimelineUtils.getCommitMetadata(each, timeline) for each in timeline.getInstants())
            return max((int(metadata.getMetadata(SEQ) or 0) for metadata in found), default=0)

    def read(self, folder: str, schema: Any, keys: Sequence[str]) -> Any:
        session = spark.session(self._options)
        with spark.faults(f"read {folder}", rows=True):
            wanted = session.createDataFrame(pa.table({KEY: keys}))
            found = session.read.format("hudi").load(folder).join(wanted.hint("broadcast"), KEY, "semi")
            return found.select(*schema.names).toArrow().cast(schema)

    def scan(self, folder: str, schema: Any) -> Iterator[Any]:
        """Yield all rows, in parts that fit in memory."""
        with spark.faults(f"read {folder}", rows=True):
            rows = spark.session(self._options).read.format("hudi").load(folder)
            for part in range(parts := -(-rows.count() // _SCANNED_ROWS)):
                yield rows.where(f"pmod(hash({KEY}), {parts}) = {part}").select(*schema.names).toArrow().cast(schema)


def _storage(session: Any) -> Any:
    return session._jvm.org.apache.hudi.hadoop.fs.HadoopFSUtils.getStorageConfWithCopy(
        session._jsc.hadoopConfiguration()
    )
