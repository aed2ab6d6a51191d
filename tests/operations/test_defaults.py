"""`migrate` gives a default only to rows whose record lacked the field, whatever happened in between."""

import io
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakewright.operations import load_step

TIER = {"type": "string", "default": "standard"}


def parquet(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


def test_an_empty_cell_of_an_undeclared_column_is_an_explicit_null(t):
    t.load(
        {
            "lacks.csv": "id\n1\n",
            "mixed.csv": "id,Tier\n2,\n3,gold\n",
            "twin.csv": "id,Tier\n4,\n",
            "typed.parquet": parquet(id=[5, 6], tier=[None, "tin"]),
        }
    )
    t.write({"id": [7], "tier": pa.nulls(1, pa.string())})
    t.optimize()
    t.declare(columns={"id": "int", "tier": TIER}).migrate()
    wanted = [[1, "standard"], [2, None], [3, "gold"], [4, None], [5, None], [6, "tin"], [7, None]]
    assert (t.rows(), t.migrate().steps) == (wanted, ())
    t.ingest(reload=True)
    assert t.rows() == wanted


def test_empty_flattened_cells_are_a_null_struct(delta):
    delta.load({"a.csv": "id,c.a\n1,\n", "b.csv": "id\n2\n"})
    delta.declare(columns={"id": "int", "c": {"type": "struct<a:int>", "default": {"a": 9}}}).migrate()
    assert delta.rows() == [[1, None], [2, {"a": 9}]]


@pytest.mark.parametrize(("name", "text"), [("a.csv", "id,tier\n1,gold\n"), ("a.json", '{"id":1,"tier":"gold"}')])
def test_no_default_stands_in_for_a_value_that_was_ignored(delta, name, text):
    delta.declare(on_unknown="ignore").load({name: text, "b.csv": "id\n2\n"})
    delta.declare(columns={"id": "int", "tier": TIER}).migrate()
    assert delta.rows() == [[1, None], [2, "standard"]]


def test_a_default_may_be_declared_after_a_replay(t):
    t.declare(max_rejected=2).load({"a.jsonl": '{"id":1}\n{"id":"#2","tier":null}\n{"id":"#3"}'})
    id_ = {"type": "int", "trim": "#"}
    t.declare(columns={"id": id_, "tier": "string"}).replay()
    t.declare(columns={"id": id_, "tier": TIER}).migrate()
    assert t.rows("id", "tier", "_rescued") == [[1, "standard", None], [2, None, None], [3, "standard", None]]


def test_a_column_that_left_the_contract_and_came_back_keeps_its_nulls(t):
    t.declare(columns={"id": "int", "tier": TIER}).load({"a.csv": "id,tier\n1,\n"})
    t.declare(columns={"id": "int"}).load({"b.csv": "id\n2\n"})
    t.declare(columns={"id": "int", "tier": TIER}).load({"c.csv": "id,tier\n3,\n"})
    t.sound()
    t.migrate()
    assert t.rows() == [[1, None], [2, "standard"], [3, None]]


def test_a_null_under_an_earlier_name_stays(delta):
    delta.declare(columns={"id": "int", "level": "string"}).load({"a.csv": "id,level\n1,\n"})
    delta.declare(columns={"id": "int", "tier": "string"}).load({"b.csv": "id,tier\n2,tin\n"})
    delta.declare(columns={"id": "int", "tier": TIER | {"aliases": ["level"]}}).migrate()
    assert delta.rows() == [[1, None], [2, "tin"]]


def test_the_clocks_of_the_loading_machines_do_not_matter(t, monkeypatch):
    def load_with_clock_off(hours, files):
        class Skewed(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.now(tz) + timedelta(hours=hours)

        with monkeypatch.context() as patch:
            patch.setattr(load_step, "datetime", Skewed)
            t.load(files)

    load_with_clock_off(1, {"a.csv": "id\n1\n"})
    t.declare(columns={"id": "int", "tier": TIER}).load({"b.csv": "id,tier\n2,gold\n"})
    load_with_clock_off(-1, {"c.csv": "id,tier\n3,\n"})
    t.sound()
    t.migrate()
    assert t.rows() == [[1, "standard"], [2, "gold"], [3, None]]
