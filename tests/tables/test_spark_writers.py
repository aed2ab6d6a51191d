"""Spark reads what migrations, rollbacks and the export leave, and we carry on from what Spark writes."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from lakes import write_files
from sparks import read_table, spark  # noqa: F401

from lakewright.errors import TableError
from lakewright.operations.adopt import adopt
from lakewright.operations.rollback import rollback
from lakewright.operations.vacuum import vacuum
from lakewright.tables.protocol import Change

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")
NOON = datetime(2026, 3, 4, 12, 0, 0, 500, UTC)


def ids(frame):
    return sorted(row[0] for row in frame.select("id").collect())


def written_by_spark(session, lake, options=""):
    """Make the lake's table in Spark, and return its name there."""
    if lake.format == "delta":
        name, rule = f"delta.`{lake.path}`", "v"
    else:
        name, rule = f"default_iceberg.db.{lake.root.name}", "bucket(2, id)"
    session.sql(
        f"create table {name} (id bigint, v string, t timestamp) using {lake.format} partitioned by ({rule}) {options}"
    )
    session.sql(f"insert into {name} select id, 'a b', timestamp'2026-03-04 12:00:00.0005Z' from range(7, 12, 1, 1)")
    lake.declare({"id": "bigint", "v": "string", "t": "timestamp"}, partition_by=[rule])
    return name


def register(session, lake, name):
    if lake.format == "iceberg":
        (location,) = session.sql(f"select file from {name}.metadata_log_entries order by timestamp desc").first()
        lake.catalog().create_namespace("default")
        lake.catalog().register_table("default.t", location)


def test_spark_reads_after_migrations_rollback_and_vacuum(spark, lake):  # noqa: F811
    rows = [{"id": 1, "d": Decimal("-1.50"), "t": NOON}, {"id": 2, "d": None, "t": None}]
    lake.declare({"id": "int", "d": "decimal(5,2)", "t": "timestamp"}, partition_by=["d", "t", "bucket(2, id)"])
    lake.load("a", *rows)
    condition = "d < 0 and t = timestamp'2026-03-04 12:00:00.0005Z'"
    for d, rule in (("decimal(20,2)", ["d", "bucket(4, id)"]), ("decimal(20,3)", ["day(t)"])):
        table = lake.declare({"id": "bigint", "d": d, "t": "timestamp"}, partition_by=rule)
        snapshot = table.snapshot()
        layout, old = table.migration_layout(snapshot), table.files_to_rewrite(snapshot)
        table.migrate(Change("migrate", write_files(layout, rows, "a") if old else (), old), layout, snapshot)
        assert ids(read_table(spark, lake).where(condition)) == [1]
    rollback(lake.contract, lake.table, 1)
    lake.age()
    vacuum(lake.contract, lake.table, timedelta(0))
    assert ids(read_table(spark, lake).where(condition)) == [1]


def test_spark_reads_the_iceberg_export(spark, delta):  # noqa: F811
    delta.declare({"id": "tinyint", "t": "timestamp"}, partition_by=["month(t)"], iceberg_metadata=True)
    delta.load("a", {"id": 1, "t": NOON})
    delta.load("b", 2)
    exported = spark.read.format("iceberg").load(str(delta.path / "_lakewright/iceberg"))
    assert (ids(exported), ids(exported.where("t > '2026-03-01'"))) == ([1, 2], [1])


def test_a_table_that_spark_wrote_is_adopted(spark, lake):  # noqa: F811
    register(spark, lake, written_by_spark(spark, lake))
    assert adopt(lake.contract, lake.table).rows == 5
    assert all(file.stats["t",].upper >= NOON for file in lake.table.snapshot().files)
    lake.load("a", {"id": 1, "v": "a b"})
    vacuum(lake.contract, lake.table, timedelta(0))
    assert ids(read_table(spark, lake).where("v = 'a b'")) == [1, *range(7, 12)]
    lake.correct("b", 2)
    assert ids(read_table(spark, lake)) == [2]


def test_a_table_with_row_level_deletes_is_refused(spark, lake):  # noqa: F811
    setting = (
        "'delta.enableDeletionVectors'='true'" if lake.format == "delta" else "'write.delete.mode'='merge-on-read'"
    )
    name = written_by_spark(spark, lake, f"tblproperties ({setting})")
    spark.sql(f"delete from {name} where id = 9")
    register(spark, lake, name)
    with pytest.raises(TableError, match=r"deletion vectors|delete files"):
        adopt(lake.contract, lake.table)


def test_sparks_append_and_optimize_are_fine_and_its_restore_is_noticed(spark, delta):  # noqa: F811
    name = f"delta.`{delta.path}`"
    delta.load("a", 1)
    spark.sql(f"insert into {name} (id) values (9)")
    spark.sql(f"optimize {name}")
    delta.load("b", 2)
    assert delta.ids() == [1, 2, 9]
    spark.sql(f"restore table {name} to version as of 1")
    with pytest.raises(TableError, match="restored an earlier version"):
        delta.table.prepare()
