import subprocess
import sys
from decimal import Decimal

import pandas
import polars
import pyarrow
import pytest
from dagsters import Deployment, copy_reference, dg, failed_checks, failure_of, materialized
from deltalake import DeltaTable, write_deltalake
from projects_on_disk import declare, expect, land

from lakewright.errors import StorageError
from lakewright.orchestration import build_definitions, runs
from lakewright.project import Project

COLUMNS = {"id": "bigint"}
DAILY = {"path": "t/*.csv", "window": {"pattern": "%Y-%m-%d", "start": "2026-01-01"}}


def ids(project, name="t"):
    return sorted(project.read(name)["id"].to_pylist())


def test_the_reference_project_has_this_graph_and_merges_with_a_teams_own(tmp_path):
    own = dg.Definitions([dg.AssetSpec("dashboard", deps=["daily_revenue"])])
    graph = dg.Definitions.merge(build_definitions(copy_reference(tmp_path)), own).resolve_asset_graph()
    parents = {
        node.key.to_user_string(): sorted(key.to_user_string() for key in node.parent_keys)
        for node in graph.asset_nodes
    }
    assert {name: above for name, above in parents.items() if above} == {
        **{name: [f"landing/{name}_files"] for name in ("orders", "events", "customers")},
        "daily_revenue": ["customers", "orders"],
        "dashboard": ["daily_revenue"],
    }
    orders, revenue = graph.get(dg.AssetKey("orders")), graph.get(dg.AssetKey("daily_revenue"))
    assert (orders.owners, orders.kinds, orders.pools) == (
        ["team:sales"],
        {"deltalake", "parquet"},
        {"lakewright_orders"},
    )
    assert orders.backfill_policy == dg.BackfillPolicy.single_run()
    assert revenue.metadata["dagster/column_schema"].columns[3].type == "decimal(14,2)" and len(revenue.check_keys) == 4


def test_the_reference_project_runs_and_its_own_asset_agrees_with_sql(tmp_path):
    lake, project = Deployment(copy_reference(tmp_path)), Project(tmp_path)
    results = [lake.run("orders", between=("2026-03-01", "2026-03-07")), lake.run("customers", "events")]
    results += [lake.run("daily_revenue"), lake.run("daily_revenue")]
    assert all(each.success and each.get_asset_check_evaluations() and not failed_checks(each) for each in results)
    total = project.query("select sum(amount) from orders where status != 'cancelled'").read_all()[0][0].as_py()
    assert sum(project.read("daily_revenue")["revenue"].to_pylist()) == total > Decimal(0)
    last = materialized(results[0])[-1]
    assert (last.partition, last.metadata["dagster/row_count"].value) == ("2026-03-07", project.status("orders").rows)
    assert last.tags["dagster/data_version"] == "1"


def test_loading_definitions_imports_nothing_that_reads_data(tmp_path):
    declare(tmp_path, source=DAILY, columns=COLUMNS, expectations=[expect("column_values_to_be_null", column="id")])
    heavy = {"pyarrow", "deltalake", "pyiceberg", "great_expectations", "polars", "duckdb", "pandas", "numpy"}
    script = (
        "import sys, dagster; from lakewright.orchestration import build_definitions;"
        f"dagster.Definitions.validate_loadable(build_definitions('.')); print({heavy} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n"


@pytest.mark.parametrize("wrong", [{"sort_by": ["idd"]}, {"schedule": "often"}])
def test_a_wrong_contract_fails_alone(tmp_path, wrong):
    project = declare(tmp_path, "my-table", columns=COLUMNS, owners=["Data Team"], schedule="0 * * * *")
    declare(tmp_path, "wrong", columns=COLUMNS, **wrong)
    land(tmp_path, "my-table/a.csv", "id", 1)
    result = Deployment(tmp_path).run("my-table", "wrong")
    assert ids(project, "my-table") == [1] and "assets/wrong.yaml, line" in failure_of(result)


def test_secrets_stay_out_of_the_definitions(tmp_path):
    declare(tmp_path, columns=COLUMNS)
    (tmp_path / "lakewright.yaml").write_text("landing: s3://user:hunter22@127.0.0.1/in")
    shown = repr([spec.metadata for spec in build_definitions(tmp_path).resolve_all_asset_specs()])
    assert "s3://user:***@" in shown and "hunter22" not in shown


def test_a_backfill_is_one_commit_that_keeps_to_its_range_and_can_reload(tmp_path):
    project = declare(tmp_path, source=DAILY, columns=COLUMNS)
    for day in range(1, 5):
        land(tmp_path, f"t/2026-01-0{day}.csv", "id", day)
    lake = Deployment(tmp_path)
    result = lake.run("t", between=("2026-01-02", "2026-01-03"))
    assert (len(materialized(result)), ids(project), project.status("t").version) == (2, [2, 3], 1)
    for day in (2, 3):
        land(tmp_path, f"t/2026-01-0{day}.csv", "id", 10 * day)
    lake.run("t", partition_key="2026-01-02", run_config={"ops": {"load_t": {"config": {"reload": True}}}})
    assert ids(project) == [3, 20]


def test_a_table_in_replace_mode_has_no_partitions(tmp_path):
    declare(tmp_path, source=DAILY, columns=COLUMNS, mode="replace")
    assert build_definitions(tmp_path).resolve_assets_def("t").partitions_def is None


@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_rejects_warn_and_a_held_file_is_an_error(tmp_path, format):
    declare(tmp_path, format=format, columns=COLUMNS, max_rejected=1)
    land(tmp_path, "t/a.csv", "id", 1, "x")
    lake = Deployment(tmp_path)
    assert failed_checks(lake.run("t")) == {"no_rejects_or_held_files": "WARN"}
    land(tmp_path, "t/b.csv", "id", "x", "y")
    assert failed_checks(result := lake.run("t")) == {"no_rejects_or_held_files": "ERROR"} and result.success


def test_each_expectation_is_a_check_that_passes_again_once_the_file_is_mended(tmp_path):
    between = "column_values_to_be_between"
    rules = [expect(between, column="id", min_value=0), expect(between, "warning", column="id", max_value=9)]
    declare(tmp_path, columns=COLUMNS, expectations=rules)
    land(tmp_path, "t/a.csv", "id", 1)
    land(tmp_path, "t/b.csv", "id", -1)
    lake, first = Deployment(tmp_path), f"expect_{between}_id"
    assert failed_checks(lake.run("t")) == {first: "ERROR", "no_rejects_or_held_files": "ERROR"}
    land(tmp_path, "t/b.csv", "id", 10)
    [(second, severity)] = failed_checks(lake.run("t")).items()
    assert second.startswith(f"{first}_") and severity == "WARN"
    assert failed_checks(lake.run("t")) == {second: "WARN"}, "an idle run reports the last load's results"


def test_checks_run_alone_and_tell_another_writers_append_from_its_delete(tmp_path):
    project = declare(tmp_path, columns=COLUMNS)
    land(tmp_path, "t/a.csv", "id", 1, 2)
    project.ingest("t")
    land(tmp_path, "t/b.csv", "id", 3)
    asset = build_definitions(tmp_path)

    def check():
        only_checks = dg.AssetSelection.checks_for_assets("t")
        return failed_checks(dg.materialize(asset.assets, resources=asset.resources, selection=only_checks))

    write_deltalake(tmp_path / "lake/t", pyarrow.table({"id": [7]}), mode="append", schema_mode="merge")
    assert check() == {}
    DeltaTable(tmp_path / "lake/t").delete("id = 1")
    assert check() == {"rows_reconcile": "ERROR"} and ids(project) == [2, 7]


def test_a_schema_that_differs_reports_every_check_and_blocks_downstream(tmp_path):
    land(tmp_path, "t/a.csv", "id", 1)
    declare(tmp_path, columns={"id": "int"}).ingest("t")
    declare(tmp_path, columns=COLUMNS)
    result = Deployment(tmp_path, [dg.asset(name="after", deps=["t"])(lambda: None)]).run("t", "after")
    assert failed_checks(result) == {"schema_and_types_survived": "ERROR"}
    assert len(result.get_asset_check_evaluations()) == 4 and not materialized(result)
    assert "lakewright migrate" in failure_of(result)
    assert not any(event.is_step_up_for_retry for event in result.all_events)


def test_a_storage_error_is_retried(tmp_path, monkeypatch):
    project = declare(tmp_path, columns=COLUMNS)
    land(tmp_path, "t/a.csv", "id", 1)
    ingest, errors = Project.ingest, [StorageError("The store is away.")] * 2

    def flaky(*arguments, **options):
        if errors:
            raise errors.pop()
        return ingest(*arguments, **options)

    monkeypatch.setattr(Project, "ingest", flaky)
    monkeypatch.setattr(runs, "FIRST_RETRY_SECONDS", 0)
    assert Deployment(tmp_path).run("t").success and ids(project) == [1]


@pytest.mark.parametrize("kind", [pyarrow.Table, polars.DataFrame, pandas.DataFrame])
def test_an_own_asset_reads_and_writes_any_frame_and_a_second_run_doubles_nothing(tmp_path, kind):
    project = declare(tmp_path, columns={"id": "bigint", "v": "string"})
    declare(tmp_path, "copy", source=None, format="iceberg", columns=COLUMNS)
    land(tmp_path, "t/a.csv", "id,v", f"{2**62 + 1},a", ",a", "3,b")

    @dg.asset(ins={"t": dg.AssetIn(metadata={"columns": ["id"], "where": "v = 'a'"})}, io_manager_key="lakewright")
    def copy(t: kind):
        return t

    lake = Deployment(tmp_path, [copy])
    assert lake.run("t", "copy").success and lake.run("copy").success
    assert project.read("copy", columns=["id", "_rescued"]).sort_by("id").to_pydict() == {
        "id": [2**62 + 1, None],
        "_rescued": [None, None],
    }


def test_a_partitioned_asset_reads_and_swaps_only_its_partition(tmp_path):
    project = declare(tmp_path, source=DAILY, columns=COLUMNS)
    declare(tmp_path, "copy", source=None, columns=COLUMNS)
    land(tmp_path, "t/2026-01-01 it's.csv", "id", 1)
    land(tmp_path, "t/2026-01-02.csv", "id", 2)
    project.ingest("t")

    @dg.asset(partitions_def=dg.DailyPartitionsDefinition("2026-01-01"), io_manager_key="lakewright")
    def copy(t):
        return t.select(["id"])

    lake = Deployment(tmp_path, [copy])
    assert lake.run("copy", partition_key="2026-01-01").success and ids(project, "copy") == [1]
    assert all(lake.run("copy", partition_key=f"2026-01-0{day}").success for day in (1, 2, 3))
    assert ids(project, "copy") == [1, 2]


def test_a_frame_that_breaks_the_contract_fails_its_asset(tmp_path):
    project = declare(tmp_path, source=None, columns=COLUMNS)
    asset = dg.asset(name="t", io_manager_key="lakewright")(lambda: pyarrow.table({"id": [1.5]}))
    assert "Nothing was written" in failure_of(Deployment(tmp_path, [asset]).run("t")) and ids(project) == []
