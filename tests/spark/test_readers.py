"""Spark's default readers, which decide the encodings that we may write."""

from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from arrow_rows import EVERY_TYPE, SCALARS, append, force_encodings, parquet, random_rows, spelled
from lakes import Lake
from sparks import read_table, spark  # noqa: F401

from lakewright.layout.align import align
from lakewright.layout.buffers import leaves
from lakewright.layout.encodings import candidates


@pytest.fixture(params=["delta", "iceberg"])
def lake(request, tmp_path):
    return Lake(tmp_path, request.param)


@pytest.fixture
def read(spark, lake):  # noqa: F811
    return lambda: read_table(spark, lake)


def in_order(found, like):
    return spelled(align(found, like.schema).sort_by("n"))


# Iceberg's vectorised reader takes over only where no nested column is read.
@pytest.mark.parametrize("columns", [SCALARS, EVERY_TYPE], ids=["flat", "nested"])
def test_spark_reads_every_type_in_every_encoding(lake, read, monkeypatch, columns):
    lake.declare({"n": "bigint"} | columns, sort_by=["n"])
    parts = []
    for choice in range(3):
        # One part is longer than a page, and one has no nulls.
        rows = random_rows(columns, 1500, choice)
        rows = [pa.concat_tables([rows] * 15), rows.drop_null(), rows][choice]
        parts.append(rows.append_column("n", pa.array(10**6 * choice + np.arange(len(rows)))))
        with monkeypatch.context() as patch:
            force_encodings(patch, choice)
            append(lake, parts[-1])
    snapshot, rows = lake.table.snapshot(), pa.concat_tables(parts)
    groups = [parquet(snapshot.layout, file).metadata.row_group(0) for file in snapshot.files]
    for at, leaf in enumerate(leaves(map(snapshot.layout.schema.field, ["n", *columns]))):
        assert set(candidates(leaf.field.type)) <= {name for group in groups for name in group.column(at).encodings}
    assert in_order(read().toArrow(), rows) == spelled(rows)
    if lake.format == "iceberg":
        # PyIceberg's reader turns a null array or map of structs into an empty one, whoever wrote it.
        rows = rows.drop_columns([name for name in ("lines", "lookup") if name in columns])
    assert in_order(pa.Table.from_batches(lake.table.scan()), rows) == spelled(rows)


def test_bounds_and_bloom_filters_hide_no_row_from_spark(lake, read):
    names = ["tiny", "number", "big", "real", "price", "amount", "huge", "text", "blob"]
    columns = {name: SCALARS[name] for name in names}
    lake.declare(columns, bloom_filters=names)
    rows = random_rows(columns, 300)
    append(lake, rows)
    frame = read()
    for name in names:
        values = rows[name].to_pylist()
        wanted = max(value for value in values if value is not None and value == value)
        assert frame.where(frame[name] == wanted).count() == values.count(wanted)


def test_spark_prunes_partitions_pushes_filters_and_reads_one_nested_field(lake, read):
    lake.declare({"id": "bigint", "day": "date", "context": "struct<device:string,app:string>"}, partition_by=["day"])
    days = [date(2026, 1, 1 + n % 2) for n in range(10)]
    append(
        lake, pa.table({"id": range(10), "day": days, "context": [{"device": str(n), "app": "x"} for n in range(10)]})
    )
    frame = read().where("day = DATE '2026-01-02' AND id > 6").select("context.device")
    assert sorted(row.device for row in frame.collect()) == ["7", "9"]
    plan = frame._jdf.queryExecution().executedPlan()
    text, scan = plan.toString(), plan.collectLeaves().head()
    if lake.format == "delta":
        assert "= 2026-01-02)" in text.partition("PartitionFilters: [")[2].partition("]")[0]
        assert "GreaterThan(id,6)" in text.partition("PushedFilters: [")[2].partition("]")[0]
        assert "ReadSchema: struct<id:bigint,context:struct<device:string>>" in text
        assert scan.metrics().apply("numFiles").value() == 1
    else:
        assert "id > 6" in text.partition("filters=")[2]
        assert scan.scan().readSchema().apply("context").dataType().simpleString() == "struct<device:string>"
        assert scan.metrics().apply("resultDataFiles").value() == 1
