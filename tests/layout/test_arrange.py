import itertools
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from arrow_rows import EVERY_TYPE, arrange, chunks, layout_for, parquet, random_rows, spelled, stored

from lakewright.errors import StorageError
from lakewright.layout.align import DICTIONARY, align, carried_schema
from lakewright.layout.arrange import Arranger

ROWS = random_rows(EVERY_TYPE, 1200)
AMPLE, SCANT = 1 << 30, 4 << 20


def numbered(count, seed=0):
    rng = np.random.default_rng(seed)
    key = rng.integers(0, 5000, count)
    return pa.table(
        {
            "n": np.arange(count),
            "key": pa.array(np.where(rng.random(count) < 0.4, 77, key), mask=key < 100),
            "word": pa.array(rng.integers(0, 300, count)).cast(pa.string()),
            "noise": rng.random(count),
            "p": rng.integers(0, 3, count),
        }
    )


def in_mixed_types(tables):
    """As a load brings them: some plain, some carried."""
    for number, table in enumerate(tables):
        schema = carried_schema(table.schema)
        schema = pa.schema(field.with_type(DICTIONARY) if field.type == pa.string() else field for field in schema)
        yield table.cast(schema) if number % 3 else table


@pytest.mark.parametrize("memory", [AMPLE, 200_000])
@pytest.mark.parametrize("key", [("text", "big"), ("real",), ("huge",), ()])
def test_every_type_comes_back_exactly_and_in_order(tmp_path, key, memory):
    layout = layout_for(tmp_path, ROWS.schema, sort_by=key)
    found = stored(layout, arrange(layout, *in_mixed_types(chunks(ROWS, 170)), memory=memory))
    assert found.schema.equals(ROWS.schema)
    assert spelled(found) == spelled(ROWS.sort_by([(name, "ascending") for name in key]) if key else ROWS)


@pytest.mark.parametrize("memory", [AMPLE, SCANT])
@pytest.mark.parametrize("key", [("key",), ("word", "key"), ("n",), ()])
def test_a_partitions_files_follow_each_other_whatever_the_memory(tmp_path, key, memory):
    rows = numbered(200_000)
    layout = layout_for(tmp_path, rows.schema, ["p"], sort_by=key, target_file_size=200_000)
    files = arrange(layout, *in_mixed_types(chunks(rows, 40_000)), memory=memory)
    for p in range(3):
        own = [file for file in files if file.partition == {"p": p}]
        expected = rows.filter(pc.field("p") == p).sort_by([(name, "ascending") for name in (*key, "n")])
        assert stored(layout, own).equals(expected)
        assert len(own) > 2 and all(100_000 < file.size < 280_000 for file in own)


@pytest.mark.parametrize("memory", [AMPLE, SCANT])
def test_many_partitions_get_one_file_each(tmp_path, memory):
    rows = numbered(100_000)
    layout = layout_for(tmp_path, rows.schema, ["word"], sort_by=("key",))
    files = arrange(layout, *in_mixed_types(chunks(rows, 30_000)), memory=memory)
    assert len(files) == 300
    found = stored(layout, sorted(files, key=lambda file: file.partition["word"]))
    assert found.equals(rows.sort_by([("word", "ascending"), ("key", "ascending")]))


def test_memory_follows_the_limit(tmp_path):
    limit = 16 << 20
    layout = layout_for(tmp_path, numbered(1).schema, sort_by=("key",))
    held = []
    with Arranger(layout, limit, 1) as arranger, ThreadPoolExecutor(2) as pool:
        before = pa.total_allocated_bytes()
        for seed in range(40):
            arranger.add(numbered(50_000, seed), seed)
        writing = pool.submit(arranger.write, pool)
        while not writing.done():
            held.append(pa.total_allocated_bytes() - before)
            wait([writing], timeout=0.001)
    assert sum(file.rows for file in writing.result()) == 2_000_000
    assert max(held) < 1.25 * limit


@pytest.mark.parametrize("size", [10, 40_000])
@pytest.mark.parametrize("memory", [AMPLE, 100_000])
def test_discard_forgets_only_what_the_tag_had_so_far(tmp_path, size, memory):
    parts = chunks(numbered(4 * size), size)
    lonely = parts[0].set_column(4, "p", pa.repeat(9, size))
    layout = layout_for(tmp_path, lonely.schema, ["p"])
    with Arranger(layout, memory, 2) as arranger, ThreadPoolExecutor(2) as pool:
        arranger.add(parts[3], 2)
        for _ in range(3000 if size == 10 else 1):
            arranger.add(lonely, 1)
        arranger.add(parts[1], 0)
        arranger.discard(1)
        arranger.add(parts[2], 1)
        files = arranger.write(pool)
    found = stored(layout, sorted(files, key=lambda file: file.partition["p"]))
    assert found.equals(pa.concat_tables(parts[1:]).sort_by("p"))


def test_no_trace_of_a_discarded_value_is_written(tmp_path):
    layout = layout_for(tmp_path, pa.schema([("s", pa.string())]))
    rows = pa.table({"s": pa.DictionaryArray.from_arrays(pa.array([1, 2, None], "int32"), ["secret", "a", "a"])})
    (file,) = arrange(layout, rows)
    read = pa.parquet.read_table(layout.folder.locate(file.path), read_dictionary=["s"])["s"]
    assert read.to_pylist() == ["a", "a", None] and read.chunk(0).dictionary.to_pylist() == ["a"]


def test_tiny_tables_from_many_threads_keep_the_order_of_their_tags(tmp_path):
    rows = numbered(9000)
    layout = layout_for(tmp_path, rows.schema)
    with Arranger(layout, AMPLE, 4) as arranger, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda pair: arranger.add(pair[1], pair[0]), reversed(list(enumerate(chunks(rows, 3))))))
        assert stored(layout, arranger.write(pool)).equals(rows)


@pytest.mark.parametrize("partition_by", [[], ["p"]])
def test_waiting_rows_keep_no_buffer_of_the_callers_alive(tmp_path, partition_by):
    rows = numbered(100_000)
    with Arranger(layout_for(tmp_path, rows.schema, partition_by), AMPLE, 1) as arranger:
        before = pa.total_allocated_bytes()
        words = pa.repeat("word", 5_000_000).slice(0, 1)
        codes = pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int32), words)
        arranger.add(
            rows.set_column(2, "word", codes).set_column(3, "noise", pa.repeat(0.5, 5_000_000)[: len(rows)]), 0
        )
        del words, codes
        assert rows.nbytes / 4 < pa.total_allocated_bytes() - before < 2 * rows.nbytes


def test_no_rows_give_no_files(tmp_path):
    assert arrange(layout_for(tmp_path, ROWS.schema), ROWS.slice(0, 0)) == []


@pytest.mark.parametrize("memory", [AMPLE, SCANT])
def test_z_order_lets_a_filter_on_either_column_skip(tmp_path, memory):
    rng = np.random.default_rng(0)
    words = pc.binary_join_element_wise("customer-", pa.array(rng.integers(0, 9999, 128_000)).cast(pa.string()), "")
    rows = pa.table({"skewed": rng.lognormal(0, 6, 128_000), "word": words})
    layout = layout_for(tmp_path, rows.schema, zorder_by=("skewed", "word"), target_file_size=24_000)
    files = arrange(layout, *chunks(rows, 50_000), memory=memory)
    assert stored(layout, files).sort_by("skewed").equals(rows.sort_by("skewed"))
    assert not parquet(layout, files[0]).metadata.row_group(0).sorting_columns
    for name in rows.column_names:
        bounds = [file.stats[(name,)] for file in files]
        hits = [b.lower <= value <= b.upper for value, b in itertools.product(rows[name][:50].to_pylist(), bounds)]
        assert np.mean(hits) < 0.35


def test_spilled_rows_leave_nothing_behind_and_a_bad_disk_is_named(tmp_path, monkeypatch):
    rows = numbered(100_000)
    layout = layout_for(tmp_path / "lake", rows.schema, sort_by=("key",))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "spill"))
    with pytest.raises(StorageError, match="TMPDIR"):
        arrange(layout, rows, memory=SCANT)
    (tmp_path / "spill").mkdir()
    assert arrange(layout, rows, memory=SCANT)
    assert not list((tmp_path / "spill").iterdir())


def test_align_fills_and_reorders_at_any_depth(tmp_path):
    old = pa.struct([("b", pa.decimal64(5, 1)), ("a", pa.int8())])
    new = pa.struct([("a", pa.int32()), ("added", pa.list_(pa.string())), ("b", pa.decimal128(5, 1))])

    def schema(inner):
        return pa.schema([("s", inner), ("l", pa.list_(inner)), ("m", pa.map_(pa.string(), inner))])

    value = {"a": 1, "b": 2}
    given = [{}, {"s": value, "l": [None, value], "m": [("k", value), ("n", None)]}, {}]
    layout = layout_for(tmp_path, schema(new).append(pa.field("extra", pa.string())).append(pa.field("more", new)))
    rows, expected = pa.Table.from_pylist(given, schema(old)).slice(1), pa.Table.from_pylist(given[1:], layout.schema)
    assert align(rows, layout.schema).equals(expected)
    assert stored(layout, arrange(layout, rows)).equals(expected)


@pytest.mark.parametrize("memory", [AMPLE, 200_000])
@pytest.mark.parametrize("type_", [pa.int64(), pa.decimal64(18, 2), pa.date32()])
def test_numbers_at_the_edge_of_each_width_come_back_whole(tmp_path, type_, memory):
    edges = [sign * 2**bits + step for bits in (7, 15, 31) for sign in (1, -1) for step in (-1, 0)]
    numbers = [number for number in edges if type_ != pa.date32() or abs(number) < 1 << 16]
    # Each part is too large to wait for the next, so each is narrowed by itself.
    parts = [
        pa.table({"n": [at] * 3, "v": pa.array([number, None, 0], f"int{type_.bit_width}").view(type_)}).append_column(
            "filler", [["x" * 400_000] * 3]
        )
        for at, number in enumerate(numbers)
    ]
    rows = pa.concat_tables(parts)
    plain = rows.schema.set(1, pa.field("v", pa.decimal128(18, 2))) if pa.types.is_decimal(type_) else rows.schema
    layout = layout_for(tmp_path, plain, sort_by=("v",))
    assert stored(layout, arrange(layout, *parts, memory=memory)).equals(rows.cast(plain).sort_by("v"))
