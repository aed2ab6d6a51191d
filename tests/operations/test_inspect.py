import dataclasses
import json

import numpy as np
import pyarrow as pa
import pytest
from arrow_rows import append
from lakes import Lake

from lakewright.errors import UsageError
from lakewright.operations.inspect import inspect
from lakewright.operations.inspection import Share

COUNT = 580_000


@pytest.fixture(scope="module", params=["delta", "iceberg"])
def lake(request, tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("lake"), request.param)
    columns = {"id": "bigint", "s": "struct<twice:bigint,x:double,y:double>", "tags": "array<string>"}
    lake.declare(columns, partition_by=["bucket(2, id)"], sort_by=["id"])
    ids, noise = np.arange(COUNT), np.random.default_rng(0).random((2, COUNT))
    append(lake, pa.table({"id": ids, "s": pa.StructArray.from_arrays([2 * ids, *noise], ["twice", "x", "y"])}))
    return lake


def test_the_report_adds_up_and_is_plain_data(lake):
    report = inspect(lake.contract, lake.table)
    assert report.rows == sum(part.rows for part in report.partitions) == COUNT
    assert report.bytes == sum(path.stat().st_size for path in lake.path.rglob("part-*.parquet"))
    assert 0.99 * report.bytes < sum(column.bytes for column in report.columns) < report.bytes
    assert [file.row_groups for file in report.files] == [3, 3]
    twice = report.columns[1]
    assert (twice.name, twice.encodings, twice.lower, twice.nulls) == ("s.twice", ("DELTA_BINARY_PACKED",), "0", 0)
    assert json.dumps(dataclasses.asdict(report)) and "sorted by id" in report.lines()[0]


@pytest.mark.parametrize(
    ("where", "files", "groups"),
    [
        ("id < 100", 2, 2),
        ("id = 5", 1, 1),
        ("s.twice BETWEEN 10 AND 20", 2, 2),
        ("id < 0", 0, 0),
        ("id IS NULL", 0, 0),
        ("id % 2 = 0", 2, 6),
    ],
)
def test_where_shows_what_is_skipped(lake, where, files, groups):
    report = inspect(lake.contract, lake.table, where)
    assert (report.where.files, report.where.row_groups) == (Share(files, 2 - files), Share(groups, 6 - groups))
    assert report.where.bytes.read == pytest.approx(report.bytes * groups / 6, rel=0.05)
    assert any(where in line for line in report.lines())


def test_a_wrong_condition_says_why(lake):
    with pytest.raises(UsageError, match="nope"):
        inspect(lake.contract, lake.table, "nope = 1")


def test_overlap_is_counted_and_an_unloaded_table_says_so(tmp_path):
    lake = Lake(tmp_path, "delta")
    lake.declare(sort_by=["id"])
    assert inspect(lake.contract, lake.table, "id = 1").lines() == ["t: not loaded yet"]
    for name, ids in {"a": (1, 5), "b": (3, 6), "c": (7, 8)}.items():
        lake.load(name, *ids)
    assert inspect(lake.contract, lake.table).partitions[0].overlapping_files == 2
