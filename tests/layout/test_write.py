import math
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from arrow_rows import EVERY_TYPE, SCALARS, arrange, force_encodings, layout_for, parquet, random_rows, spelled, stored

from lakewright.errors import AuditError, StorageError
from lakewright.layout.read import describe_file

ROWS = random_rows(EVERY_TYPE, 5000)


def orders(amount):
    ids = np.arange(200_000)
    countries = pa.array(["US", "DE", "IN", "BR", "JP"]).take(ids % 5)
    amounts = pa.array(np.random.default_rng(0).uniform(0, 500, len(ids)).round(2)).cast(amount)
    source = pa.repeat("orders/2026-01-01.csv", len(ids)).dictionary_encode()
    return pa.table([ids, ids % 5000, countries, amounts, source], ["id", "customer", "country", "amount", "source"])


@pytest.mark.parametrize(("amount", "limit"), [(pa.float64(), 647_000), (pa.decimal128(12, 2), 480_000)])
def test_orders_are_smaller_than_sparks_orc(tmp_path, amount, limit):
    rows = orders(amount)
    (file,) = arrange(layout_for(tmp_path, rows.schema.set(4, pa.field("source", pa.string()))), rows)
    assert file.size < limit


def test_files_carry_what_readers_skip_by_and_no_arrow_hints(tmp_path):
    count = 250_000
    noise = np.random.default_rng(0).random((2, count))
    rows = pa.table({"s": pa.StructArray.from_arrays(list(noise), ["x", "y"]), "id": 2 * np.arange(count)})
    layout = layout_for(tmp_path, rows.schema, sort_by=("id",), bloom_filters=("id",))
    (file,) = arrange(layout, rows)
    footer = parquet(layout, file).metadata
    assert not footer.metadata and footer.num_row_groups == 3
    group = footer.row_group(2)
    assert group.sorting_columns == (pq.SortingColumn(2),)
    assert all(c.compression == "ZSTD" and c.has_column_index for c in map(group.column, range(3)))
    assert group.column(2).bloom_filter_length


def test_bloom_filters_exclude_only_absent_values(tmp_path):
    rows = pa.table({"id": 2 * np.arange(10_000)})
    layout = layout_for(tmp_path, rows.schema, bloom_filters=("id",))
    (file,) = arrange(layout, rows)
    probe = "SELECT bool_and(bloom_filter_excludes) FROM parquet_bloom_probe(?, 'id', ?)"
    excluded = [duckdb.execute(probe, [layout.folder.locate(file.path), n]).fetchall()[0][0] for n in range(1000, 1020)]
    assert not any(excluded[0::2]) and sum(excluded[1::2]) > 7


def test_encodings_follow_the_data_at_any_depth(tmp_path):
    rng, count = np.random.default_rng(0), 50_000
    few = rng.choice(rng.integers(0, 2**60, 20), count)
    rising = pa.array(np.cumsum(rng.integers(0, 99, count)))
    words = pa.array(rng.integers(0, 2**60, count)).cast(pa.string())
    lists = pa.ListArray.from_arrays(np.arange(count + 1), rising)
    rows = pa.table({"a": pa.StructArray.from_arrays([few, lists], ["b", "c"]), "d": words})
    layout = layout_for(tmp_path, rows.schema)
    group = parquet(layout, *arrange(layout, rows)).metadata.row_group(0)
    for number, expected in enumerate(["RLE_DICTIONARY", "DELTA_BINARY_PACKED", "DELTA_LENGTH_BYTE_ARRAY"]):
        assert expected in group.column(number).encodings


@pytest.mark.parametrize("choice", range(3))
def test_polars_and_duckdb_read_every_encoding(tmp_path, monkeypatch, choice):
    force_encodings(monkeypatch, choice)
    layout = layout_for(tmp_path, ROWS.schema, bloom_filters=tuple(SCALARS.keys() - {"flag"}))
    path = layout.folder.locate(arrange(layout, ROWS)[0].path)
    assert spelled(duckdb.read_parquet(path).to_arrow_table().cast(ROWS.schema)) == spelled(ROWS)
    assert pl.read_parquet(path).equals(pl.from_arrow(ROWS))


def test_a_dotted_name_beside_a_struct_is_written(tmp_path):
    rows = pa.table({"a.b": ["x"], "a": [{"b": 1}]})
    layout = layout_for(tmp_path, rows.schema, sort_by=("a.b",))
    assert stored(layout, arrange(layout, rows)).equals(rows)


def test_compression_level_is_honoured(tmp_path):
    fast, small = (arrange(layout_for(tmp_path, ROWS.schema, compression_level=n), ROWS)[0].size for n in (1, 15))
    assert small < fast


def test_bounds_and_counts_are_those_of_the_data(tmp_path):
    layout = layout_for(tmp_path, ROWS.schema, target_file_size=400_000)
    for file in arrange(layout, ROWS):
        rows, described = stored(layout, [file]), describe_file(layout, file.path, {})
        assert described == file and parquet(layout, file).num_row_groups > 1
        assert len(file.stats) == len(SCALARS) + 3
        for path, stats in file.stats.items():
            values = (
                pc.struct_field(rows[path[0]], list(path[1:])).to_pylist() if path[1:] else rows[path[0]].to_pylist()
            )
            numbers = [value for value in values if value is not None and value == value]
            # Bounds that leave NaN out would make readers skip it, so a column with NaN has none.
            bounds = (None, None) if stats.nans else (min(numbers), max(numbers))
            assert (stats.lower, stats.upper, stats.nulls) == (*bounds, values.count(None))
            assert (stats.nans or 0) == len(values) - len(numbers) - stats.nulls
            assert (described.stats[path].lower, described.stats[path].upper) == (stats.lower, stats.upper)


def test_very_long_values_and_columns_of_nothing_have_true_bounds(tmp_path):
    long = ["a" * 5000, "b" + "\U0010ffff" * 5000]
    rows = pa.table({"s": long, "b": [b"", b"\xff" * 5000], "nan": [math.nan, None], "none": pa.nulls(2, "int32")})
    layout = layout_for(tmp_path, rows.schema.append(pa.field("coded", pa.string())))
    (file,) = arrange(layout, rows.append_column("coded", rows["s"].dictionary_encode()))
    for name in ("s", "coded"):
        assert file.stats[(name,)].lower <= long[0] and file.stats[(name,)].upper == "c"
    assert file.stats[("b",)].upper == b"\xff" * 5000
    assert (file.stats[("nan",)].nans, file.stats[("nan",)].upper, file.stats[("none",)].nulls) == (1, None, 2)


def test_a_null_in_a_required_column_fails(tmp_path):
    layout = layout_for(tmp_path, pa.schema([pa.field("id", pa.string(), nullable=False)]))
    with pytest.raises(AuditError, match="`id` is required"):
        arrange(layout, pa.table({"id": pa.array(["a", None]).dictionary_encode()}))


MAP = pa.map_(pa.string(), pa.int64())
SLIPS = {
    "sign of zero": (pa.array([0.0, 1.0]), [-0.0, 1.0]),
    "null for zero": (pa.array([0, 1]), [None, 1]),
    "moved null": (pa.array([None, 1]), [1, None]),
    "moved letter": (pa.array(["ab", "c"]), ["a", "bc"]),
    "swapped codes": (pa.array(["a", "b"]).dictionary_encode(), ["b", "a"]),
    "null list made empty": (pa.array([None, [1]]), [[], [1]]),
    "moved item": (pa.array([[1, 2], [3]]), [[1], [2, 3]]),
    "null struct made of nulls": (pa.array([None, {"a": 1}]), [{"a": None}, {"a": 1}]),
    "map value": (pa.array([[("k", 1)], []], MAP), [[("k", 2)], []]),
    "upper half": (pa.array([Decimal(1), Decimal(1)], pa.decimal128(38, 0)), [Decimal(1), Decimal(2**64 + 1)]),
    "lost row": (pa.array([True, False]), [True]),
}


@pytest.mark.parametrize("slip", SLIPS)
def test_the_audit_catches_a_broken_writer_and_leaves_no_file(tmp_path, monkeypatch, slip):
    meant, written = SLIPS[slip]
    write = pq.ParquetWriter.write_table

    def broken(writer, table, **options):
        if table["p"][0].as_py() == 2:
            table = table.slice(0, len(written)).set_column(0, "v", pa.array(written, table["v"].type))
        write(writer, table, **options)

    monkeypatch.setattr(pq.ParquetWriter, "write_table", broken)
    schema = pa.schema([("v", pa.string() if pa.types.is_dictionary(meant.type) else meant.type), ("p", pa.int64())])
    with pytest.raises(AuditError, match="p=2"):
        arrange(layout_for(tmp_path, schema, ["p"]), *(pa.table({"v": meant, "p": [p, p]}) for p in range(5)))
    assert not list(tmp_path.rglob("*.parquet"))


def test_the_audit_catches_a_changed_schema(tmp_path, monkeypatch):
    start = pq.ParquetWriter.__init__

    def without_ids(writer, sink, schema, **options):
        start(writer, sink, pa.schema(field.remove_metadata() for field in schema), **options)

    monkeypatch.setattr(pq.ParquetWriter, "__init__", without_ids)
    with pytest.raises(AuditError, match="with ids"):
        arrange(layout_for(tmp_path, ROWS.schema), ROWS.slice(0, 5))


def test_a_lake_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "lake").write_text("in the way")
    with pytest.raises(StorageError, match="could not be written"):
        arrange(layout_for(tmp_path / "lake", ROWS.schema), ROWS.slice(0, 5))
