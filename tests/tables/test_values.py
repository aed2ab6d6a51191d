"""Types, partition values and statistics survive the table's metadata, and never hide a row."""

import pickle
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest
from lakes import write_files

from lakewright.errors import AuditError
from lakewright.layout.model import ColumnStats
from lakewright.tables.protocol import Change
from lakewright.tables.statistics import safe_bounds

VALUES = {
    "boolean": [False, True],
    "tinyint": [-128, 127],
    "smallint": [-3, 32767],
    "int": [-5, 7],
    "bigint": [-(2**62) - 1, 2**63 - 1],
    "float": [-0.5, 0.10000000149011612],
    "double": [-1e300, 0.1],
    "decimal(9,2)": [Decimal("-0.05"), Decimal("12.30")],
    "decimal(38,10)": [Decimal("-1234567890123456789.0000000001"), Decimal("1234567890123456789.0000000001")],
    "string": ["a\"'\\ é", "z" * 100],
    "binary": [b"\x00", b"\xff" * 100],
    "date": [date(1, 1, 1), date(9999, 12, 31)],
    "timestamp": [datetime(1969, 12, 31, 23, 59, 59, 999999, UTC), datetime(2026, 3, 4, 9, 0, 0, 1, UTC)],
    "timestamp_ntz": [datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(2026, 3, 4, 9)],
    "struct<a:int,b:struct<c:string>>": [{"a": 1, "b": None}, {"a": None, "b": {"c": "x"}}],
    "array<struct<a:smallint>>": [[], [{"a": 1}, None]],
    "map<string,array<int>>": [[], [("k", [1, None])]],
}
RULES = [
    *((type_, "v") for type_ in VALUES if "<" not in type_ and type_ not in ("float", "double", "binary")),
    *((type_, f"{unit}(v)") for type_ in ("timestamp", "timestamp_ntz") for unit in ("year", "month", "day", "hour")),
    ("date", "month(v)"),
    ("binary", "bucket(4, v)"),
    *((type_, "truncate(2, v)") for type_ in ("smallint", "decimal(9,2)", "string")),
]


def test_every_type_comes_back_and_lies_within_its_bounds(lake):
    columns = {f"c{number}": type_ for number, type_ in enumerate(VALUES)}
    rows = [{"id": at, **{name: [*VALUES[type_], None][at] for name, type_ in columns.items()}} for at in range(3)]
    lake.declare({"id": "int", **columns})
    lake.load("a", *rows)
    if lake.format == "iceberg":
        rows[2]["c15"] = []  # PyIceberg reads a null array of structs as an empty one.
    assert lake.rows("id", *columns) == rows
    (file,) = pickle.loads(pickle.dumps(lake.table.snapshot().files))
    for name, type_ in columns.items():
        if "<" not in type_:
            stats, (least, greatest) = file.stats[name,], VALUES[type_]
            assert stats.nulls == 1
            if stats.lower is None:
                assert type_ in ("boolean", "binary", "decimal(38,10)")
            else:
                assert stats.lower <= least and stats.upper >= greatest
                assert type_ == "string" or (stats.lower, stats.upper) == (least, greatest)
    assert file.stats["c14", "b", "c"].upper == "x"
    assert file.stats["_source_file",].lower == "a"


@pytest.mark.parametrize(("type_", "rule"), RULES)
def test_partition_values_come_back_and_their_files_can_be_removed(lake, type_, rule):
    lake.declare({"id": "int", "v": type_}, partition_by=[rule])
    rows = [{"id": id_, "v": value} for id_, value in enumerate([*VALUES[type_], None])]
    snapshot = lake.table.prepare()
    change = lake.change(snapshot, "a", rows)
    lake.table.commit(change, snapshot)
    snapshot = lake.open().snapshot()
    assert snapshot.layout.partition_by == lake.contract.partition_by
    assert {file.path: file.partition for file in snapshot.files} == {file.path: file.partition for file in change.add}
    assert lake.rows("id", "v") == rows
    lake.table.commit(Change("ingest", remove=snapshot.files), snapshot)
    assert lake.rows() == []


def test_no_reader_skips_a_matching_row(lake):
    lake.declare({"id": "int", "d": "decimal(38,2)", "t": "timestamp_ntz", "f": "double", "s": "string"})
    big, late, long = Decimal("12345678901234567890.01"), datetime(2026, 1, 1, 0, 0, 0, 999), "x" * 70 + "\U0010ffff"
    lake.load("a", {"id": 1, "d": big, "t": late, "f": float("nan"), "s": long}, {"id": 2, "f": 1.0})
    lake.load("b", {"id": 3, "d": Decimal(1), "t": datetime(2020, 1, 1), "f": 1.0, "s": "a"})
    number = f"cast('{big}' as decimal(38,2))" if lake.format == "delta" else big
    for condition in (f"d = {number}", "t > '2026-01-01T00:00:00.000500'", f"s = '{long}'"):
        assert lake.where(condition) == [1], condition
    if lake.format == "delta":
        assert len(lake.foreign().file_uris(file_pruning_predicate="f > 5")) == 1
    else:
        assert len(list(lake.foreign().scan("f > 5").plan_files())) == 1
    scan = pl.scan_delta(lake.path) if lake.format == "delta" else pl.scan_iceberg(lake.foreign())
    for condition in (pl.col("d") == big, pl.col("t") == late, pl.col("s") == long):
        assert scan.filter(condition).collect()["id"].to_list() == [1], condition


@pytest.mark.parametrize("value", ["a" * 63 + "\ud7ffz", "a" + "\U0010ffff" * 70, b"a" + b"\xff" * 70])
def test_a_shortened_upper_bound_stays_above_and_encodable(value):
    lower, upper = safe_bounds(("v",), ColumnStats(value, value))
    assert lower <= value < upper and len(upper) <= 64
    assert pa.scalar(upper).as_py() == upper


def test_another_writers_millisecond_bound_is_widened(delta):
    delta.declare({"id": "int", "t": "timestamp"}).prepare()
    late = datetime(2026, 1, 1, 0, 0, 0, 1999, UTC)
    delta.foreign_write([{"id": 1, "t": late}])
    assert delta.table.snapshot().files[0].stats["t",].upper >= late


def test_delta_shows_transforms_as_people_write_them(delta):
    delta.declare({"id": "int", "t": "timestamp", "u": "date"}, partition_by=["hour(t)", "year(u)"])
    delta.load("a", {"id": 1, "t": datetime(2026, 3, 4, 9, 30, tzinfo=UTC), "u": date(2025, 1, 1)})
    assert delta.where("t_hour = '2026-03-04-09' and u_year = 2025") == [1]
    assert delta.foreign().protocol()[:2] == (1, 2)


def test_delta_refuses_an_empty_partition_value(delta):
    snapshot = delta.declare(partition_by=["v"]).prepare()
    with pytest.raises(AuditError, match="empty string"):
        delta.table.commit(Change("ingest", write_files(snapshot.layout, [{"id": 1, "v": ""}])), snapshot)


def test_iceberg_records_the_contracts_sort_order(iceberg):
    for name, order, ids in (("a", ["id"], [1]), ("b", ["v", "id"], [2, 1]), ("c", [], [])):
        iceberg.declare(sort_by=order)
        iceberg.load(name, 1)
        assert [field.source_id for field in iceberg.foreign().sort_order().fields] == ids
