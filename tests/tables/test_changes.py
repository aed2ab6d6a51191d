from datetime import date, datetime
from decimal import Decimal

import pytest
from lakes import write_files

from lakewright.errors import AuditError, ConflictError, ContractError
from lakewright.layout.names import batch_of
from lakewright.operations.rollback import rollback
from lakewright.operations.vacuum import vacuum
from lakewright.tables.protocol import Change
from lakewright.tables.schema import field_ids

REQUIRED = {"type": "int", "required": True}


def migrate(lake, rows):
    """Apply the contract, with these rows in place of the files that must be rewritten. Returns how many those are."""
    snapshot = lake.table.snapshot()
    layout, old = lake.table.migration_layout(snapshot), lake.table.files_to_rewrite(snapshot)
    lake.table.migrate(Change("migrate", write_files(layout, rows, "a") if old else (), old), layout, snapshot)
    assert lake.table.prepare().layout == layout
    assert all(batch_of(file.path) for file in lake.table.snapshot().files)
    return len(old)


def test_optional_columns_are_added_at_any_depth_and_ids_stay(lake):
    lake.declare({"id": "int", "s": "struct<a:int>", "l": "array<struct<a:int>>", "m": "map<int,struct<a:int>>"})
    lake.load("a", {"id": 1, "s": {"a": 1}, "l": [{"a": 1}], "m": [(1, {"a": 1})]})
    before, both = field_ids(lake.table.snapshot().layout.schema), "struct<b:timestamp_ntz,a:int>"
    new = {"type": "int", "default": 5}
    lake.declare({"new": new, "id": "int", "s": both, "l": f"array<{both}>", "m": f"map<int,{both}>"})
    draft, value, old = lake.table.draft_layout(), {"a": 2, "b": datetime(2026, 1, 1)}, {"a": 1, "b": None}
    assert lake.load("b", {"id": 2, "new": 7, "s": value, "l": [value], "m": [(2, value)]}) == 3
    assert lake.table.prepare().layout == draft
    assert before.items() < field_ids(draft.schema).items()
    assert lake.rows("id", "new", "s", "l", "m") == [
        {"id": 1, "new": None, "s": old, "l": [old], "m": [(1, old)]},
        {"id": 2, "new": 7, "s": value, "l": [value], "m": [(2, value)]},
    ]
    if lake.format == "delta":
        assert lake.foreign().protocol().writer_features.count("timestampNtz") == 1


def test_dropped_columns_keep_their_data_and_become_optional(lake):
    lake.declare({"id": "int", "r": REQUIRED, "q": REQUIRED, "s": "struct<a:int,b:int>"})
    lake.load("a", {"id": 1, "r": 1, "q": 1, "s": {"a": 1, "b": 1}})
    lake.declare({"id": "int", "s": "struct<b:int>"})
    lake.load("b", 2)
    assert lake.rows("id", "r", "s") == [{"id": 1, "r": 1, "s": {"a": 1, "b": 1}}, {"id": 2, "r": None, "s": None}]


def test_a_stale_writer_cannot_add_a_column(lake):
    stale = lake.table.prepare()
    lake.load("a", 1)
    table = lake.declare({"id": "bigint", "v": "string", "w": "int"})
    with pytest.raises(ConflictError):
        table.migrate(Change("migrate"), table.migration_layout(stale), stale)


CASES = {
    # name: column before, columns after, old value, new values, whether Iceberg rewrites
    "widened": ("int", {"v": "bigint"}, 5, {"v": 5}, False),
    "widened decimal": ("decimal(5,2)", {"v": "decimal(20,2)"}, Decimal("1.50"), {"v": Decimal("1.50")}, False),
    "widened inside": ("array<float>", {"v": "array<double>"}, [0.5], {"v": [0.5]}, False),
    "renamed": ("int", {"w": {"type": "int", "aliases": ["v"]}}, 5, {"w": 5}, False),
    "renamed in case": ("int", {"V": "int"}, 5, {"V": 5}, False),
    "optional": (REQUIRED, {"v": "int"}, 5, {"v": 5}, False),
    "required": ("int", {"v": REQUIRED}, 5, {"v": 5}, True),
    "added_required": ("int", {"v": "int", "w": REQUIRED}, 5, {"v": 5, "w": 0}, True),
    "retyped narrower": ("bigint", {"v": "int"}, 5, {"v": 5}, True),
    "retyped text": ("int", {"v": "string"}, 5, {"v": "5"}, True),
    "retyped ntz": ("date", {"v": "timestamp_ntz"}, date(2026, 1, 1), {"v": datetime(2026, 1, 1)}, True),
}


@pytest.mark.parametrize(
    ("case", "partitioned"), [(case, p) for case in CASES for p in (False, True) if not (p and "inside" in case)]
)
def test_a_change_waits_for_migrate_and_can_be_rolled_back(lake, case, partitioned):
    before, after, old, new, rewrites = CASES[case]
    name = next(iter(after))
    lake.declare({"id": "int", "v": before}, partition_by=["v"] * partitioned, sort_by=["id"])
    lake.load("a", {"id": 1, "v": old})
    lake.declare({"id": "int", **after}, partition_by=[name] * partitioned, sort_by=["id"])
    assert [change.kind for change in lake.table.changes(lake.table.snapshot())] == [case.split()[0]]
    with pytest.raises(ContractError, match="lakewright migrate t"):
        lake.table.prepare()
    assert migrate(lake, [{"id": 1, **new}]) == (rewrites or lake.format == "delta")
    lake.load("b", {"id": 2, **new})
    assert lake.rows("id", *new) == [{"id": 1, **new}, {"id": 2, **new}]
    assert lake.where("id = 1") == [1]
    assert len(lake.table.snapshot().files) == 2
    if lake.format == "delta" and "ntz" in case:
        assert "timestampNtz" in lake.foreign().protocol().writer_features
    assert rollback(lake.contract, lake.table, 1).pending
    assert (lake.rows("id", "v"), lake.names()) == ([{"id": 1, "v": old}], ["a"])
    migrate(lake, [{"id": 1, **new}])
    lake.age()
    vacuum(lake.contract, lake.table, lake.contract.retention * 0)
    assert lake.rows("id", *new) == [{"id": 1, **new}]


@pytest.mark.parametrize(
    ("before", "after"), [([], ["v"]), (["v"], []), (["bucket(2, id)"], ["bucket(8, id)"]), (["v"], ["truncate(1, v)"])]
)
def test_a_new_partition_rule_keeps_every_row(lake, before, after):
    rows = [{"id": id_, "v": f"x{id_ % 2}"} for id_ in range(6)]
    lake.declare(partition_by=before)
    lake.load("a", *rows)
    lake.declare(partition_by=after)
    assert bool(migrate(lake, rows)) == (lake.format == "delta")
    lake.load("b", {"id": 6, "v": "x0"})
    snapshot, keys = lake.table.snapshot(), {field.name for field in lake.contract.partition_by}
    earlier = [file for file in snapshot.files if set(file.partition) != keys]
    assert sum(file.rows for file in earlier) == (6 if lake.format == "iceberg" else 0)
    if earlier:
        lake.table.commit(
            Change("optimize", write_files(snapshot.layout, rows, "a"), earlier, data_change=False), snapshot
        )
        assert lake.foreign().current_snapshot().summary.operation.value == "replace"
    assert (lake.where("v = 'x0'"), lake.where("id = 3")) == ([0, 2, 4, 6], [3])
    rollback(lake.contract, lake.table, 1)
    assert list(map(str, lake.table.snapshot().layout.partition_by)) == before
    assert lake.rows("id", "v") == rows


def test_an_empty_table_migrates(lake):
    lake.table.prepare()
    lake.declare({"id": "string", "v": "string"}, partition_by=["v"])
    assert migrate(lake, []) == 0


def test_a_migration_that_leaves_out_files_is_refused(lake):
    lake.load("a", 1)
    table = lake.declare({"id": "string"})
    snapshot = table.snapshot()
    with pytest.raises(AuditError, match="left out files"):
        table.migrate(Change("migrate"), table.migration_layout(snapshot), snapshot)


def test_a_nested_field_in_another_case_is_refused(lake):
    lake.declare({"s": "struct<a:int>"}).prepare()
    with pytest.raises(ContractError, match=r"spells `s.A` as `a`"):
        lake.declare({"s": "struct<A:int>"}).prepare()
