import random

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from arrow_rows import EVERY_TYPE, SCALARS, append, chunks, random_rows, spelled
from lakes import Lake

from lakewright.errors import TableError, UsageError
from lakewright.operations.query import query
from lakewright.tables.protocol import Change


@pytest.fixture(params=["delta", "iceberg"])
def lake(request, tmp_path):
    return Lake(tmp_path, request.param)


def ask(lake, sql, **options):
    return query({"t": lake.open, "other": lambda: pytest.fail("opened")}, sql, **options).read_all()


def test_every_type_comes_back(lake):
    lake.declare(EVERY_TYPE)
    append(lake, rows := random_rows(EVERY_TYPE, 200))
    assert spelled(ask(lake, "SELECT * EXCLUDE (_source_file, _rescued) FROM T").cast(rows.schema)) == spelled(rows)


@pytest.mark.parametrize("seed", range(2))
def test_skipping_never_changes_an_answer(lake, seed):
    columns = {"n": "bigint"} | SCALARS | {"record": EVERY_TYPE["record"]}
    rows = random_rows(columns, 60, seed).set_column(0, "n", [range(60)])
    lake.declare(columns, partition_by=[["flag"], ["bucket(3, text)"]][seed])
    append(lake, *chunks(rows, 6))
    plain, rng = duckdb.connect(), random.Random(seed)
    plain.execute("SET TimeZone = 'UTC'; CREATE TABLE t AS FROM rows")

    def term():
        name = rng.choice([*(f'"{name}"' for name in SCALARS), "record.name", "record.inner.ratio"])
        known = f"SELECT {name}::VARCHAR, typeof({name}) FROM t WHERE NOT contains({name}::VARCHAR, chr(0)) ORDER BY n"
        a, b = (f"'{text}'::{type_}" for text, type_ in rng.choices(plain.sql(known).fetchall(), k=2))
        tests = [f"{sign} {a}" for sign in ("=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM")]
        return f"{name} " + rng.choice([*tests, "IS NULL", "IS NOT NULL", f"IN ({a}, {b})", f"NOT IN ({a}, {b})"])

    table = lake.open()
    for _ in range(30):
        sql = "SELECT n FROM t WHERE " + rng.choice(["{}", "NOT ({})", "{} AND {}", "{} OR {}"]).format(term(), term())
        found = query({"t": lambda: table}, sql).read_all()["n"].to_pylist()
        assert sorted(found) == sorted(n for (n,) in plain.sql(sql).fetchall()), sql


def test_a_skipped_file_is_never_opened_and_a_needed_one_is_named(lake):
    lake.load("a", 1, 2)
    (first,) = lake.table.snapshot().files
    lake.load("b", 8, 9)
    (lake.path / first.path).unlink()
    assert ask(lake, "SELECT sum(id)::INT AS s FROM t WHERE id > 5").to_pylist() == [{"s": 17}]
    with pytest.raises(TableError, match="is missing"):
        ask(lake, "SELECT sum(id) FROM t")


def test_a_column_that_is_not_named_is_not_read(lake):
    append(lake, pa.table({"id": range(2000), "v": np.random.default_rng(0).random(2000).astype(str)}))
    path = lake.path / lake.table.snapshot().files[0].path
    path.write_bytes(path.read_bytes()[:5000] + bytes(100) + path.read_bytes()[5100:])
    assert ask(lake, "SELECT max(id) AS m, count(*) AS c FROM t").to_pylist() == [{"m": 1999, "c": 2000}]
    with pytest.raises(TableError, match="damaged"):
        ask(lake, "SELECT max(v) FROM t")


def test_versions_joins_limits_and_an_unloaded_table(lake):
    assert ask(lake, "SELECT id FROM t").num_rows == 0
    version = lake.load("a", 1, 2)
    lake.load("b", 3)
    assert ask(lake, "SELECT count(*) AS c FROM t", version=version).to_pylist() == [{"c": 2}]
    joined = "WITH x AS (FROM t) SELECT a.id FROM t a JOIN x b ON a.id = b.id + 1 ORDER BY 1"
    assert ask(lake, joined)["id"].to_pylist() == [2, 3]
    assert ask(lake, "FROM t LIMIT 1").num_rows == 1


def test_a_renamed_column_is_read_from_old_files(lake):
    lake.load("a", {"id": 1, "v": "x"})
    table = lake.declare({"id": "bigint", "w": {"type": "string", "aliases": ["v"]}})
    assert ask(lake, "SELECT v FROM t").to_pylist() == [{"v": "x"}]
    if lake.format == "iceberg":
        table.migrate(Change("migrate"), table.migration_layout(table.snapshot()), table.snapshot())
        assert ask(lake, "SELECT id FROM t WHERE w = 'x'").to_pylist() == [{"id": 1}]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELEC 1", "syntax error"),
        ("SELECT nope FROM t", "nope"),
        ("FROM othr", "other"),
        ("COPY t TO 'out.csv'", "only reads"),
        ("SELECT 1; SELECT 2", "exactly one"),
        ("SELECT v::INT FROM t", "Conversion"),
    ],
)
def test_a_wrong_query_says_why(tmp_path, sql, message):
    (lake := Lake(tmp_path, "delta")).load("a", {"v": "x"})
    with pytest.raises(UsageError, match=message):
        ask(lake, sql)


def test_no_extension_is_fetched(tmp_path):
    sql = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%known_extensions'"
    assert ask(Lake(tmp_path, "delta"), sql)["value"].to_pylist() == ["false", "false"]


def test_a_table_whose_files_may_not_be_its_rows_is_refused(tmp_path):
    (lake := Lake(tmp_path, "delta")).load("a", 1)
    lake.foreign().alter.set_table_properties({"delta.enableDeletionVectors": "true"})
    with pytest.raises(TableError, match="deletion vectors"):
        ask(lake, "FROM t")
