import dataclasses
import itertools
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from arrow_rows import EVERY_TYPE, append, chunks, layout_for, random_rows, spelled, stored
from lakes import Lake

from lakewright.engines.local import LocalEngine
from lakewright.errors import AuditError, MissingFileError
from lakewright.layout.arrange import Arranger
from lakewright.layout.model import ColumnStats, DataFile
from lakewright.layout.names import new_batch
from lakewright.operations.optimize import optimize
from lakewright.operations.optimize_plan import plan_optimize
from lakewright.tables.protocol import Change

MB = 1 << 20


@pytest.fixture(params=["delta", "iceberg"])
def lake(request, tmp_path):
    return Lake(tmp_path, request.param)


def run(lake, engine=None, **options):
    return optimize(lake.contract, lake.open(), engine or LocalEngine(), **options)


def in_file_order(lake):
    snapshot = lake.table.snapshot()
    return stored(snapshot.layout, sorted(snapshot.files, key=lambda file: file.path))


def assert_rests(lake):
    version = lake.table.snapshot().version
    assert run(lake).lines() == ["t: nothing to optimize"]
    assert lake.table.snapshot().version == version


def test_small_files_become_one_sorted_file_with_the_same_rows_and_ledger(lake):
    lake.declare(sort_by=["id"])
    for name, ids in {"a": (9, 1), "b": (8, 2), "c": (5,)}.items():
        lake.load(name, *ids)
    version = lake.table.snapshot().version
    planned = run(lake, dry_run=True)
    assert "would rewrite 3 files" in planned.lines()[0] and lake.table.snapshot().version == version
    report = run(lake)
    assert (report.rewritten, report.files_written, report.version) == (planned.rewritten, 1, version + 1)
    assert in_file_order(lake).select(["id", "_source_file"]).to_pydict() == {
        "id": [1, 2, 5, 8, 9],
        "_source_file": list("abcba"),
    }
    assert lake.ids() == [1, 2, 5, 8, 9] and lake.names() == ["a", "b", "c"]
    assert_rests(lake)


def test_every_type_keeps_its_values_and_without_a_sort_its_order(lake):
    lake.declare(EVERY_TYPE)
    append(lake, *chunks(rows := random_rows(EVERY_TYPE, 120), 15))
    assert run(lake).files_written == 1
    assert spelled(in_file_order(lake).select(rows.column_names)) == spelled(rows)


@pytest.mark.parametrize("order", [{"sort_by": ["v", "id"]}, {"zorder_by": ["v", "id"]}, {}], ids=str)
def test_a_second_run_does_nothing_and_old_partitions_stay(lake, order):
    lake.declare({"id": "bigint", "v": "string", "p": "int"}, partition_by=["p"], target_file_size="100KB", **order)
    rng = np.random.default_rng(0)

    def rows(p):
        return pa.table({"id": rng.integers(0, 2**60, 4000), "v": rng.choice(["x", "y"], 4000), "p": [p] * 4000})

    append(lake, *(rows(1) for _ in range(8)))
    assert run(lake).files_written in (2, 3)
    assert_rests(lake)
    append(lake, rows(2), rows(2))
    assert [part.partition for part in run(lake).rewritten] == ["p=2"]
    assert len(lake.ids()) == 40_000


def test_a_new_order_rewrites_even_one_file(lake):
    lake.load("a", 2, 1)
    assert_rests(lake)
    lake.declare(sort_by=["id"])
    assert "order" in run(lake).rewritten[0].reason
    assert in_file_order(lake)["id"].to_pylist() == [1, 2]


def test_another_writers_rows_are_kept(lake):
    lake.declare(sort_by=["id"])
    lake.load("a", 2)
    lake.foreign_write([{"id": 3}, {"id": 1}])
    run(lake)
    assert in_file_order(lake)["id"].to_pylist() == [1, 2, 3]


def test_files_of_an_earlier_partition_rule_are_moved(tmp_path):
    lake = Lake(tmp_path, "iceberg")
    lake.declare(partition_by=["bucket(3, id)"], sort_by=["id"])
    lake.load("a", *range(20))
    table = lake.declare(partition_by=["truncate(10, id)"], sort_by=["id"])
    table.migrate(Change("migrate"), table.migration_layout(table.snapshot()), table.snapshot())
    lake.load("b", 5)
    run(lake)
    assert sorted((file.partition["id_trunc"], file.rows) for file in table.snapshot().files) == [(0, 11), (10, 10)]
    assert_rests(lake)


def test_a_large_rewrite_commits_in_steps(lake):
    lake.declare(partition_by=["id"])
    lake.load("a", 1, 2, 3)
    version = lake.load("b", 1, 2, 3)
    assert run(lake, LocalEngine(step_bytes=1)).version == version + 3 and lake.ids() == [1, 1, 2, 2, 3, 3]


def test_a_run_that_starts_over_reports_its_earlier_steps(lake):
    lake.declare(partition_by=["id"])
    lake.load("a", 1, 2)
    version = lake.load("b", 1, 2)
    calls = itertools.count()

    class MissesAFileOnce(LocalEngine):
        def stage(self, *arguments):
            if next(calls) == 1:
                raise MissingFileError("a vacuum took it")
            return super().stage(*arguments)

    report = run(lake, MissesAFileOnce(step_bytes=1))
    assert (report.version, len(report.rewritten), report.files_written) == (version + 2, 2, 2)


@pytest.mark.parametrize("rival", ["append", "correction"])
def test_a_racing_load_is_never_undone(lake, rival):
    lake.load("a", 1)
    lake.load("b", 2)

    class Overtaken(LocalEngine):
        def stage(self, sources, layout, judge=None):
            self.__dict__["staged"] = staged = super().stage(sources, layout, judge)
            lake.load("c", 3) if rival == "append" else lake.correct("c", 3)
            return staged

    report = run(lake, engine := Overtaken())
    kept = (lake.path / engine.staged.files[0].path).exists()
    assert (lake.ids(), report.files_left, kept) == (([1, 2, 3], 0, True) if rival == "append" else ([3], 2, False))


def test_changed_rows_are_never_committed(lake, monkeypatch):
    lake.load("a", 1)
    lake.load("b", 2)
    before, add = lake.stored(), Arranger.add
    monkeypatch.setattr(Arranger, "add", lambda self, rows, *rest: add(self, rows.set_column(0, "id", [[7]]), *rest))
    with pytest.raises(AuditError, match="differ"):
        run(lake)
    assert lake.stored() == before


def test_a_table_that_does_not_exist_is_not_made(lake):
    assert not run(lake).rewritten and lake.table.snapshot() is None


def planned(*batches):
    """Each batch is a list of (lower, upper, megabytes). Gives the lower bounds of each planned rewrite."""
    layout, files = layout_for("/", pa.schema([("id", pa.int64())]), sort_by=("id",)), []
    for batch in batches:
        names = new_batch(layout)
        for number, (lower, upper, size) in enumerate(batch):
            file = DataFile(names.file_name(number), size * MB, 10)
            files.append(dataclasses.replace(file, stats={("id",): ColumnStats(lower, upper, 0)}))
    plan = plan_optimize(SimpleNamespace(layout=layout, files=files))
    return [sorted(file.stats[("id",)].lower for file in part.files) for part in plan]


def test_only_what_is_worth_it_is_planned():
    large = [(0, 10, 128), (10, 20, 128), (20, 30, 128)]
    assert planned(large, [(30, 40, 100)]) == []
    assert planned(large, [(31, 32, 1)], [(33, 34, 1)], [(-2, -1, 1)]) == [[31, 33]]
    assert planned(large, [(12, 13, 1)]) == [[10, 12]]
    assert planned(large, [(1, 29, 1)]) == []
    assert planned(large, [(1, 29, 1)], [(2, 28, 1)]) == [[1, 2]]
    assert planned(large, [(1, 29, 50)]) == [[0, 1, 10, 20]]
