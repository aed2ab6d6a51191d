import io
import struct
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from readings import read

COLUMNS = {
    "n": "bigint",
    "d": "decimal(9,2)",
    "at": "timestamp",
    "day": "date",
    "c": "struct<a:int>",
    "m": "map<string,array<string>>",
}
RECORDS = [
    {
        "n": 1,
        "d": Decimal("-1.50"),
        "at": datetime(2026, 3, 4, tzinfo=UTC),
        "day": date(1900, 1, 1),
        "c": {"a": 1, "x": "y"},
        "m": {"k": ["v"]},
    },
    dict.fromkeys(COLUMNS),
]
AVRO_TYPES = {
    "n": "int",
    "d": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    "at": {"type": "long", "logicalType": "timestamp-millis"},
    "day": {"type": "int", "logicalType": "date"},
    "c": {"type": "record", "name": "c", "fields": [{"name": "a", "type": "int"}, {"name": "x", "type": "string"}]},
    "m": {"type": "map", "values": {"type": "array", "items": "string"}},
}


def avro(types, records, codec="null"):
    fields = [{"name": name, "type": type_} for name, type_ in types.items()]
    fastavro.writer(buffer := io.BytesIO(), {"type": "record", "name": "r", "fields": fields}, records, codec)
    return buffer.getvalue()


def columnar(write, table, **options):
    write(table, buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def files():
    maps = pa.array([record["m"] for record in RECORDS], pa.map_(pa.string(), pa.list_(pa.string())))
    table = pa.Table.from_pylist(RECORDS).set_column(5, "m", maps)
    yield "a.parquet", columnar(pq.write_table, table)
    yield "a.orc", columnar(pyarrow.orc.write_table, table)
    for codec in ("null", "deflate", "bzip2", "xz"):
        yield f"{codec}.avro", avro({name: ["null", type_] for name, type_ in AVRO_TYPES.items()}, RECORDS, codec)


@pytest.mark.parametrize(("name", "data"), list(files()), ids=lambda each: each if isinstance(each, str) else "")
def test_typed_formats_load_whole_or_not_at_all(name, data):
    result = read(data, COLUMNS, name)
    assert result.rows == [list((RECORDS[0] | {"c": {"a": 1}}).values()), [None] * 6]
    assert result.rescued == [{"c": {"x": "y"}}, None]
    assert "cut short" in read(data[:-9], COLUMNS, name).held


@pytest.mark.parametrize(
    ("array", "type_", "kept"),
    [
        (pa.array([1, 2**31]), "int", 1),
        (pa.array([1, 2**63], pa.uint64()), "bigint", 1),
        (pa.array([2.0**60, 1.5]), "bigint", 2**60),
        (pa.array([0.5, 1e300]), "float", 0.5),
        (pa.array([0.1, 0.125]), "decimal(5,2)", Decimal("0.1")),
        (pa.array([Decimal("1.500"), Decimal("1.505")]), "decimal(5,2)", Decimal("1.5")),
        (pa.array([Decimal("1.5"), Decimal("1000.0")]), "decimal(5,2)", Decimal("1.5")),
        (pa.array([1000, 1001], pa.timestamp("ns")), "timestamp_ntz", datetime(1970, 1, 1, 0, 0, 0, 1)),
        (pa.array([0, 1], pa.timestamp("ms")), "date", date(1970, 1, 1)),
        (pa.array([None, 1], pa.timestamp("us", "UTC")), "timestamp_ntz", None),
        (pa.array([0, 4_000_000], pa.date32()), "date", date(1970, 1, 1)),
        (pa.array([None, True]), "int", None),
        (pa.array([b"a", b"\xff"]), "string", "a"),
        (pa.array([b"a", b"\xff"]).view(pa.string()), "string", "a"),
        (pa.array(["1", "x"]).dictionary_encode(), "int", 1),
    ],
    ids=range(15),
)
def test_a_typed_value_that_does_not_fit_is_a_reject(array, type_, kept):
    result = read(columnar(pq.write_table, pa.table({"v": array})), {"v": type_}, "a.parquet")
    assert (result.values, result.lines) == ([kept], [2])


def test_int96_neither_wraps_nor_drops_digits():
    far = pa.table({"v": [datetime(9999, 12, 31)]})
    data = columnar(pq.write_table, far, use_deprecated_int96_timestamps=True)
    assert read(data, {"v": "timestamp_ntz"}, "a.parquet").values == [datetime(9999, 12, 31)]
    fine = pa.table({"v": pa.array([1000, 1001], pa.timestamp("ns"))})
    data = columnar(pq.write_table, fine, use_deprecated_int96_timestamps=True)
    assert read(data, {"v": "timestamp_ntz"}, "a.parquet").lines == [2]


def int96(moments, wrap=lambda array: array):
    """A Parquet file of days since 1970 and nanoseconds of the day, which no Arrow type can span."""
    stand_ins = pa.array(range(1, len(moments) + 1), pa.timestamp("ns"))
    options = {"compression": "none", "use_dictionary": False, "store_schema": False}
    data = columnar(pq.write_table, pa.table({"v": wrap(stand_ins)}), use_deprecated_int96_timestamps=True, **options)
    for stand_in, (days, nanos) in enumerate(moments, 1):
        data = data.replace(struct.pack("<qi", stand_in, 2_440_588), struct.pack("<qi", nanos, 2_440_588 + days))
    return data


@pytest.mark.parametrize(
    ("column", "zone"),
    [
        ({"type": "timestamp_ntz"}, None),
        ({"type": "timestamp", "timezone": "Europe/Berlin", "formats": ["%d/%m/%Y"]}, UTC),
    ],
)
def test_a_far_int96_and_a_fine_one_cost_their_neighbours_nothing(column, zone):
    data = int96([(1, 1000), (2_932_896, 0), (1, 1001), (20_000_000, 0)])
    near, far = datetime(1970, 1, 2, 0, 0, 0, 1, zone), datetime(9999, 12, 31, tzinfo=zone)
    result = read(data, {"v": column}, "a.parquet")
    assert (result.values, result.lines) == ([near, far], [3, 4])
    assert "finer than a microsecond" in result.rejects[0]["reason"]
    assert "outside the calendar" in result.rejects[1]["reason"]
    assert read(data, {"v": column | {"round": True}}, "a.parquet").values == [near, far, near]


def test_far_and_fine_int96_times_load_inside_an_array():
    data = int96([(2_932_896, 0), (1, 1)], lambda array: pa.ListArray.from_arrays([0, 2], array))
    result = read(data, {"v": {"type": "array<timestamp_ntz>", "round": True}}, "a.parquet")
    assert result.values == [[datetime(9999, 12, 31), datetime(1970, 1, 2)]]


def test_avro_resolves_by_name_alias_default_and_promotion():
    key = uuid.UUID(int=7)
    types = {
        "old": "int",
        "mixed": ["null", "long", "string"],
        "colour": {"type": "enum", "name": "e", "symbols": ["red"]},
        "key": {"type": "string", "logicalType": "uuid"},
    }
    records = [{"old": 1, "mixed": mixed, "colour": "red", "key": key} for mixed in (2**60, "7", "x")]
    columns = {
        "new": {"type": "double", "aliases": ["old"]},
        "mixed": "bigint",
        "colour": "string",
        "key": "string",
        "unit": {"type": "string", "default": "cm"},
    }
    result = read(avro(types, records), columns, "a.avro")
    assert result.rows == [[1.0, mixed, "red", str(key), "cm"] for mixed in (2**60, 7)]
    assert result.lines == [3]


def test_each_branch_of_an_avro_union_keeps_its_meaning():
    data = avro({"v": ["string", "double"]}, [{"v": 1.234}, {"v": "1,5"}])
    assert read(data, {"v": "double"}, "a.avro").values == [1.234, 1.5]


def test_an_avro_block_with_too_low_a_count_is_held():
    data = avro({"v": "int"}, [{"v": n} for n in (1, 2, 0, 5)])
    assert "more records" in read(data[:-22] + b"\x04" + data[-21:], {"v": "int"}, "a.avro").held


def test_int96_is_an_instant_whatever_the_columns_zone():
    data = columnar(pq.write_table, pa.table({"v": [datetime(2026, 3, 4, 10)]}), use_deprecated_int96_timestamps=True)
    found = read(data, {"v": {"type": "timestamp", "timezone": "Europe/Berlin"}}, "a.parquet").values
    assert found == [datetime(2026, 3, 4, 10, tzinfo=UTC)]


@pytest.mark.parametrize(
    ("array", "type_", "values"),
    [
        (pa.array([2.0**31], pa.float32()), "int", []),
        (pa.array([2.0**60]), "decimal(30,0)", [2**60]),
        (pa.array([{"a": b"hi"}]), "map<string,binary>", []),
        (pa.array([2**31 - 1], pa.date32()), "string", []),
        (pa.array([-999.0]), "double", [None]),
    ],
    ids=range(5),
)
def test_no_typed_value_changes_on_its_way_through_text(array, type_, values):
    data = columnar(pq.write_table, pa.table({"v": array}))
    assert read(data, {"v": type_}, "a.parquet", source={"null_values": ["-999.0"]}).values == values


def test_an_orc_file_of_single_values_is_held_for_that():
    records = columnar(pyarrow.orc.write_table, pa.table({}))
    struct_kind, int_kind = b"\x08\x0c", b"\x08\x03"
    assert records.count(struct_kind) == 1
    assert "single values" in read(records.replace(struct_kind, int_kind), {"v": "int"}, "a.orc").held
