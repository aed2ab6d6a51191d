"""What becomes of the rows that another tool wrote."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from pyiceberg.catalog.sql import SqlCatalog


def written_by_another_tool(t, **columns):
    rows = pa.table(columns)
    if t.format == "delta":
        write_deltalake(t.folder, rows)
    else:
        t.folder.mkdir(parents=True)
        catalog = SqlCatalog("lake", uri=f"sqlite:///{t.root}/lake/catalog.db")
        catalog.create_namespace("default")
        catalog.create_table("default.t", rows.schema, location=str(t.folder)).append(rows)
        catalog.close()
    return t.declare(columns={"id": "bigint"})


@pytest.fixture
def named(t):
    return written_by_another_tool(t, id=[1, 2, 3, 4], _source_file=["a.csv", "a.csv", "b.csv#2", None])


def test_rows_that_name_their_file_are_its_delivery(named):
    named.adopt()
    entries = [(each.name, each.path, each.delivery, each.rows) for each in named.history().files]
    assert (entries, named.sound().rows) == ([("a.csv", "a.csv", 1, 2), ("b.csv#2", "b.csv", 2, 1)], 4)


@pytest.mark.parametrize("on_change", ["hold", "append"])
def test_the_file_that_they_name_is_not_loaded_twice(named, on_change):
    named.declare(on_change=on_change).adopt()
    assert "adopted rows" in named.load({"a.csv": "id\n1\n2\n"}).held[0].reason
    named.dismiss(["a.csv"])
    assert (named.ingest().held, named.ids()) == ((), [1, 2, 3, 4])
    named.load({"a.csv": "id\n1\n2\n5\n"})
    assert (named.ids(), named.sound().rows) == ([1, 2, 3, 4, 5], 5)


@pytest.mark.parametrize(
    ("keys", "ids"), [({"mode": "replace"}, [2, 7]), ({"mode": "merge", "key": ["id"]}, [1, 2, 3, 4, 7])]
)
def test_a_load_displaces_them_like_any_others(named, keys, ids):
    named.declare(**keys).adopt()
    named.load({"c.csv": "id\n2\n7\n"})
    assert (named.ids(), named.sound().rows) == (ids, len(ids))


TIER = {"id": "bigint", "tier": {"type": "string", "default": "standard"}}


@pytest.mark.parametrize("compacted", [False, True])
def test_migrate_gives_them_the_default_of_a_column_that_adopt_added(named, compacted):
    named.declare(columns=TIER).adopt()
    named.load({"c.jsonl": '{"id":5,"tier":null}'})
    if compacted:
        assert named.optimize().files_written == 1
    named.migrate()
    assert named.rows() == [[1, "standard"], [2, "standard"], [3, "standard"], [4, "standard"], [5, None]]
    assert (named.migrate().steps, named.sound().rows) == ((), 5)


def test_another_writers_null_stays_if_its_file_has_the_column(t):
    written_by_another_tool(t, id=[1, 2], own=["x", None]).adopt()
    t.declare(columns=TIER | {"own": {"type": "string", "default": "y"}}).ingest()
    later = pa.table({"id": [3], "tier": pa.nulls(1, pa.string())})
    if t.format == "delta":
        write_deltalake(t.folder, later, mode="append", schema_mode="merge")
    else:
        t.library().append(later)
    t.migrate()
    assert [row[:2] for row in t.rows()] == [[1, "standard"], [2, "standard"], [3, None]]
    assert t.rows("id", "own")[:2] == [[1, "x"], [2, None]]
