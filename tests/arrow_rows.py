"""Seeded rows of every type with their awkward values, and layouts to write them under."""

import itertools
import math
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

from lakewright.contract.arrow import to_arrow
from lakewright.contract.partitions import parse_partition
from lakewright.contract.types import parse_type
from lakewright.layout import encodings
from lakewright.layout.align import children, with_children
from lakewright.layout.arrange import Arranger
from lakewright.layout.model import Layout
from lakewright.storage import Folder
from lakewright.tables.protocol import Change

SCALARS = {
    "flag": "boolean",
    "tiny": "tinyint",
    "small": "smallint",
    "number": "int",
    "big": "bigint",
    "single": "float",
    "real": "double",
    "price": "decimal(7,2)",
    "amount": "decimal(18,4)",
    "huge": "decimal(38,10)",
    "text": "string",
    "blob": "binary",
    "day": "date",
    "at": "timestamp",
    "local": "timestamp_ntz",
}
EVERY_TYPE = SCALARS | {
    "record": "struct<name:string,inner:struct<cost:decimal(12,2),ratio:double>,tags:array<string>>",
    "lines": "array<struct<sku:string,price:decimal(7,2),counts:array<smallint>>>",
    "lookup": "map<string,struct<seen:timestamp,weight:float>>",
}
TEXTS = ["", "a", "a\0", "ab", "é", "\U0010ffff", "a b/%=..", "x" * 8, "x" * 9, "x" * 60 + "b", "x" * 60 + "a"]


def schema_of(columns):
    return pa.schema((name, to_arrow(parse_type(type_))) for name, type_ in columns.items())


def random_value(type_, rng, nulls=0.1):
    if rng.random() < nulls:
        return None
    edge = rng.random() < 0.3
    if pa.types.is_struct(type_):
        return {field.name: random_value(field.type, rng) for field in type_}
    if pa.types.is_map(type_):
        return [(f"k{n}", random_value(type_.item_type, rng)) for n in range(rng.randrange(3))]
    if pa.types.is_list(type_):
        return [random_value(type_.value_type, rng) for _ in range(rng.randrange(4))]
    if pa.types.is_boolean(type_):
        return rng.random() < 0.5
    if pa.types.is_integer(type_):
        top = 1 << type_.bit_width - 1
        return rng.choice([-top, -1, 0, top - 1]) if edge else rng.randrange(-top, top)
    if pa.types.is_floating(type_):
        return rng.choice([math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0]) if edge else rng.uniform(-9, 9)
    if pa.types.is_decimal(type_):
        top = 10**type_.precision - 1
        digits = rng.choice([-top, -129, -128, -1, 0, 127, 128, top]) if edge else rng.randint(-top, top)
        return Decimal(f"{digits}e-{type_.scale}")
    if pa.types.is_date(type_):
        return rng.choice([date.min, date(1969, 12, 31), date.max]) if edge else date.fromordinal(rng.randint(1, 10**6))
    if pa.types.is_timestamp(type_):
        moment = datetime(1970, 1, 1) + timedelta(microseconds=rng.randint(-(10**15), 10**16))
        moment = (
            rng.choice([datetime.min, datetime(1969, 12, 31, 23, 59, 59, 999999), datetime.max]) if edge else moment
        )
        return moment.replace(tzinfo=UTC if type_.tz else None)
    text = rng.choice(TEXTS) if edge else "".join(rng.choices("ab\0é", k=rng.randrange(20)))
    return text if type_ == pa.string() else text.encode() + rng.choice([b"", b"\xff"])


def random_rows(columns, count, seed=0):
    rng, schema = random.Random(seed), schema_of(columns)
    return pa.table([[random_value(field.type, rng) for _ in range(count)] for field in schema], schema=schema)


def with_ids(schema):
    ids = itertools.count(1)

    def number(field):
        field = field.with_metadata({"PARQUET:field_id": str(next(ids))})
        inner = [number(child) for child in children(field.type)]
        return field.with_type(with_children(field.type, inner)) if inner else field

    return pa.schema(map(number, schema))


def layout_for(folder, schema, partition_by=(), **options):
    return Layout(Folder(str(folder)), with_ids(schema), tuple(map(parse_partition, partition_by)), **options)


def arrange(layout, *tables, memory=1 << 30, workers=2):
    with Arranger(layout, memory, workers) as arranger, ThreadPoolExecutor(workers) as pool:
        for tag, table in enumerate(tables):
            arranger.add(table, tag)
        return arranger.write(pool)


def chunks(table, rows):
    return [table.slice(start, rows) for start in range(0, table.num_rows, rows)]


def parquet(layout, file):
    return pq.ParquetFile(layout.folder.locate(file.path))


def stored(layout, files):
    return pa.concat_tables(parquet(layout, file).read() for file in files)


def spelled(table):
    """Rows as text, in which NaN equals NaN and -0.0 differs from 0.0."""
    return [repr(row) for row in table.to_pylist()]


def force_encodings(monkeypatch, choice):
    """Make every column take the `choice`-th of the encodings that its type may get, whatever its data."""
    offered = encodings.candidates
    monkeypatch.setattr(encodings, "candidates", lambda type_: (offered(type_)[choice % len(offered(type_))],))


def append(lake, *tables):
    """Commit each table to a `lakes.Lake` as a load of its own."""
    for table in tables:
        snapshot = lake.table.prepare()
        lake.table.commit(Change("ingest", add=arrange(snapshot.layout, table)), snapshot)
