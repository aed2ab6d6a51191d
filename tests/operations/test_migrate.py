from datetime import date
from decimal import Decimal

import pytest

from lakewright import ContractError


@pytest.mark.parametrize(
    ("before", "text", "after", "value"),
    [
        ("int", "7", "bigint", 7),
        ("bigint", "7", "smallint", 7),
        ("decimal(5,2)", "1.5", "decimal(12,4)", Decimal("1.5")),
        ("int", "7", "string", "7"),
        ("string", "4 Mar 2026", "date", date(2026, 3, 4)),
        ("float", "0.5", "double", 0.5),
        ("struct<a:array<int>>", '"{""a"":[1,null]}"', "struct<a:array<bigint>,b:int>", {"a": [1, None], "b": None}),
    ],
)
def test_a_change_of_type_keeps_the_values(t, before, text, after, value):
    t.declare(columns={"id": "int", "v": before}).load({"a.csv": f"id,v\n1,{text}\n2,\n"})
    version = t.declare(columns={"id": "int", "v": after}).snapshot().version
    assert t.migrate(dry_run=True).steps
    assert t.snapshot().version == version
    t.migrate()
    assert (t.rows(), t.migrate().steps) == ([[1, value], [2, None]], ())
    t.sound()


@pytest.mark.parametrize(
    ("before", "text", "after"),
    [
        ("bigint", "3000000000", "int"),
        ("decimal(5,2)", "1.25", {"type": "decimal(5,1)", "round": True}),
        ("double", "0.123456789012", "float"),
        ("bigint", str(2**53 + 1), "double"),
        ("timestamp", "2026-03-04 10:00", "date"),
        ("string", "03/04/2026", "date"),
        ("int", "", {"type": "int", "required": True}),
    ],
)
@pytest.mark.parametrize("dry_run", [True, False])
def test_a_change_that_would_lose_values_is_refused(delta, before, text, after, dry_run):
    delta.declare(columns={"id": "int", "v": before}).load({"a.csv": f"id,v\n1,{text}\n"})
    version = delta.snapshot().version
    with pytest.raises(ContractError, match=r"a\.csv, v|`formats`"):
        delta.declare(columns={"id": "int", "v": after}).migrate(dry_run=dry_run)
    assert delta.snapshot().version == version


def test_a_new_required_column_needs_a_default(t):
    t.load({"a.csv": "id\n1\n"})
    with pytest.raises(ContractError, match="default"):
        t.declare(columns={"id": "int", "n": {"type": "int", "required": True}}).migrate()
    t.declare(columns={"id": "int", "n": {"type": "int", "required": True, "default": 5}}).migrate()
    assert t.rows() == [[1, 5]]


def test_old_rows_get_a_default_through_migrate_and_explicit_nulls_stay(t):
    t.load({"a.jsonl": '{"id":1}\n{"id":2,"tier":null}\n{"id":3,"tier":"gold"}'})
    t.declare(columns={"id": "int", "tier": {"type": "string", "default": "standard"}})
    t.load({"b.jsonl": '{"id":4,"tier":null}\n{"id":5}'})
    assert t.rows("tier") == [["standard"]] + [[None]] * 4
    t.sound()
    t.migrate()
    assert t.rows() == [[1, "standard"], [2, None], [3, "gold"], [4, None], [5, "standard"]]
    assert t.migrate().steps == ()


@pytest.mark.parametrize("keys", [{}, {"mode": "merge", "key": ["id"]}, {"on_unknown": "ignore"}])
def test_a_replayed_records_explicit_null_stays(t, keys):
    records = '{"id":1}\n{"id":"#2","tier":null}\n{"id":"#3"}\n{"id":"#4","tier":null,"c":null,"x":1}'
    t.declare(max_rejected=3, **keys).load({"a.jsonl": records})
    tier, c = {"type": "string", "default": "standard"}, {"type": "struct<a:int>", "default": {"a": 1}}
    t.declare(columns={"id": {"type": "int", "trim": "#"}, "tier": tier, "c": c}).replay()
    assert t.sound().rows == 4
    t.migrate()
    assert t.rows("id", "tier", "c", "_rescued") == [
        [1, None, None, None] if "on_unknown" in keys else [1, "standard", {"a": 1}, None],
        [2, None, {"a": 1}, None],
        [3, "standard", {"a": 1}, None],
        [4, None, None, None if "on_unknown" in keys else {"x": 1}],
    ]
    assert t.migrate().steps == ()


def test_fields_are_promoted_with_their_history_at_any_depth(t):
    t.declare(
        columns={"id": "int", "c": "struct<a:int>", "l": "array<struct<a:int>>", "m": "map<string,struct<a:int>>"}
    )
    nested = '"c":{"a":1,"b":2,"z":0},"l":[{"a":1},{"a":2,"b":3}],"m":{"j":{"a":1},"k":{"b":4}}'
    t.load({"a.jsonl": f'{{"id":1,"ID":9,"Net":1.50,"x":[1],{nested}}}\n{{"id":2}}\n'})
    t.load({"b.csv": 'id;c.a;c.b;l;m;net;x\n3;;5;;;"7,25";\n'})
    both = "struct<a:int,b:int>"
    t.declare(
        columns={"id": "int", "c": both, "l": f"array<{both}>", "m": f"map<string,{both}>", "net": "decimal(5,2)"}
    )
    t.migrate()
    assert t.rows("id", "c", "net", "_rescued") == [
        [1, {"a": 1, "b": 2}, Decimal("1.5"), {"ID": 9, "x": [1], "c": {"z": 0}}],
        [2, None, None, None],
        [3, {"a": None, "b": 5}, Decimal("7.25"), None],
    ]
    assert t.rows("id", "l", "m")[0][1:] == [
        [{"a": 1, "b": None}, {"a": 2, "b": 3}],
        {"j": {"a": 1, "b": None}, "k": {"a": None, "b": 4}},
    ]
    assert t.migrate().steps == ()


def test_a_rescued_value_that_does_not_fit_stops_its_promotion(delta):
    delta.load({"a.csv": "id,n\n1,x\n"})
    with pytest.raises(ContractError, match='"x" is not a number'):
        delta.declare(columns={"id": "int", "n": "int"}).migrate()


def test_new_partition_and_sort_rules(t):
    t.declare(columns={"id": "int", "day": "date"}).load(
        {"a.csv": "id,day\n2,2026-01-05\n1,2026-01-09\n3,2026-02-01\n"}
    )
    with pytest.raises(ContractError, match="migrate"):
        t.declare(partition_by=["month(day)"], sort_by=["id"]).ingest()
    t.migrate()
    assert ({file.partition["day_month"] for file in t.snapshot().files}, t.ids()) == ({672, 673}, [1, 2, 3])
    assert t.sound().notes == ()


def test_a_dropped_column_keeps_its_data(t):
    t.declare(columns={"id": "int", "old": "string"}, on_change="replace")
    t.load({"a.csv": "id,old\n1,x\n", "b.csv": "id,old\n2,y\n"})
    t.declare(columns={"id": "bigint"}).migrate()
    t.load({"b.csv": "id,old\n3,z\n"})
    assert t.rows("id", "old", "_rescued") == [[1, "x", None], [3, None, {"old": "z"}]]
    t.sound()
