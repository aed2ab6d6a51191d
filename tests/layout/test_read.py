from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from arrow_rows import EVERY_TYPE, arrange, layout_for, random_rows, spelled

from lakewright.errors import TableError
from lakewright.layout.align import align
from lakewright.layout.model import Layout
from lakewright.layout.read import describe_file, read_file
from lakewright.storage import Folder

ROWS = random_rows(EVERY_TYPE, 600)


def read(layout, file, columns=None):
    schema = pa.schema(map(layout.schema.field, columns or layout.schema.names))
    return pa.concat_tables(align(rows, schema) for rows in read_file(layout, file, columns))


def numbered(name, type_, number):
    return pa.field(name, type_, metadata={"PARQUET:field_id": str(number)})


@pytest.mark.parametrize("by_field_id", [False, True])
def test_our_files_read_back_in_order(tmp_path, by_field_id):
    layout = layout_for(tmp_path, ROWS.schema, by_field_id=by_field_id)
    (file,) = arrange(layout, ROWS)
    assert spelled(read(layout, file)) == spelled(ROWS)
    assert spelled(read(layout, file, ["lookup", "text"])) == spelled(ROWS.select(["lookup", "text"]))


@pytest.mark.parametrize("by_field_id", [False, True])
def test_another_writers_arrow_types_are_read(tmp_path, by_field_id):
    rows = ROWS.drop_columns("lookup")
    pl.from_arrow(rows).write_parquet(tmp_path / "a.parquet")
    layout = layout_for(tmp_path, rows.schema, by_field_id=by_field_id)
    assert spelled(read(layout, describe_file(layout, "a.parquet", {}))) == spelled(rows)


def test_field_ids_follow_renames_and_a_reused_name_starts_empty(tmp_path):
    def schema(first, second, number, decimal, again):
        inner = pa.struct([numbered(first, number, 3), numbered(second, decimal, 4)])
        return pa.schema([numbered(first, pa.list_(numbered("element", inner, 2)), 1), numbered("x", "string", again)])

    old = schema("a", "b", pa.int32(), pa.decimal128(5, 1), 5)
    rows = pa.Table.from_pylist([{"a": [{"a": 1, "b": Decimal("2.5")}, None], "x": "dropped"}], old)
    (file,) = arrange(Layout(Folder(str(tmp_path)), old), rows)
    layout = Layout(Folder(str(tmp_path)), schema("b", "a", pa.int64(), pa.decimal128(30, 1), 6), by_field_id=True)
    assert read(layout, file).to_pylist() == [{"b": [{"b": 1, "a": Decimal("2.5")}, None], "x": None}]
    assert read(layout, file, ["x"]).to_pylist() == [{"x": None}]


def test_a_spark_file_gets_its_partition_and_its_int96_times(tmp_path):
    times = [datetime(1, 1, 2, tzinfo=UTC), datetime(9999, 1, 1, 0, 0, 0, 1, UTC)]
    pq.write_table(pa.table({"at": times}), tmp_path / "a.parquet", flavor="spark", store_schema=False)
    layout = layout_for(tmp_path, pa.schema([("day", pa.date32()), ("at", pa.timestamp("us", "UTC"))]), ["day"])
    file = describe_file(layout, "a.parquet", {"day": date(2026, 1, 1)})
    assert read(layout, file).to_pydict() == {"day": [date(2026, 1, 1)] * 2, "at": times}
    assert read(layout, file, ["day"]).num_rows == 2


def test_batches_are_bounded_even_where_the_file_is_tiny(tmp_path):
    long = pa.DictionaryArray.from_arrays(np.zeros(3000, np.int32), ["x" * 30_000])
    pq.write_table(
        pa.table({"s": long, "t": pa.StructArray.from_arrays([long], ["s"])}), tmp_path / "a", store_schema=False
    )
    layout = layout_for(tmp_path, pq.read_schema(tmp_path / "a"))
    sizes = [rows.nbytes for rows in read_file(layout, describe_file(layout, "a", {}))]
    assert sum(sizes) > 90_000_000 and max(sizes) < 32 << 20


@pytest.mark.parametrize("damage", ["flip", "cut", "delete"])
def test_damage_names_the_file(tmp_path, damage):
    rows = pa.table({"noise": np.random.default_rng(0).random(2000)})
    layout = layout_for(tmp_path, rows.schema)
    (file,) = arrange(layout, rows)
    data = bytearray((path := tmp_path / file.path).read_bytes())
    data[5000] ^= 1
    path.unlink() if damage == "delete" else path.write_bytes(data[: -9 if damage == "cut" else None])
    with pytest.raises(TableError, match=file.path):
        read(layout, file)
