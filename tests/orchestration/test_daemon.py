"""The reference project under `dagster dev`: the real daemon, web server and a browser, all on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from browser import chromium, wait_for
from dagsters import RANGE, copy_reference, dg
from projects_on_disk import land

from lakewright.project import Project

DAGSTER = str(Path(sys.executable).with_name("dagster"))
HEADER = "order_id,customer_id,ordered_at,status,quantity,amount"
BACKFILL = """mutation($params: LaunchBackfillParams!) {
  launchPartitionBackfill(backfillParams: $params) { ... on LaunchBackfillSuccess { backfillId } }
}"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = copy_reference(tmp_path / "shop")
    (root / ".dagster").mkdir()
    (root / ".dagster/dagster.yaml").write_text((root / "dagster.yaml").read_text())
    monkeypatch.setenv("DAGSTER_HOME", str(root / ".dagster"))
    return root


@contextlib.contextmanager
def dagster_dev(root):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [DAGSTER, "dev", "-w", "workspace.yaml", "-h", "127.0.0.1", "-p", str(port)]
    process = subprocess.Popen(command, cwd=root, start_new_session=True)
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(30)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def graphql(url, query, **variables):
    body = json.dumps({"query": query, "variables": variables}).encode()
    request = urllib.request.Request(f"{url}/graphql", body, {"Content-Type": "application/json"})
    with (
        contextlib.suppress(OSError),
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer,
    ):
        return json.load(answer)["data"]


def test_dagsters_commands_work_in_the_reference_project(root):
    for command in (
        "definitions validate -w workspace.yaml",
        "asset materialize -f pipelines/definitions.py --select customers",
    ):
        subprocess.run([DAGSTER, *command.split()], cwd=root, check=True)
    assert Project(root).status("customers").rows == 39


def test_the_daemon_loads_a_file_fails_a_check_on_a_bad_one_and_backfills(root, tmp_path):
    project, held = Project(root), dg.AssetCheckKey(dg.AssetKey("orders"), "no_rejects_or_held_files")
    with dg.DagsterInstance.get() as instance, chromium(tmp_path / "profile") as page, dagster_dev(root) as url:

        def finished(**tags):
            runs = instance.get_runs(dg.RunsFilter(tags=tags))
            return runs if all(run.is_finished for run in runs) else []

        wait_for(lambda: finished(**{"lakewright/backlog": "orders"}), "the first load")
        before = project.status("orders").rows
        land(root, "orders/dt=2026-03-02/late.csv", HEADER, "1,1,2026-03-02 12:00:00,paid,1,9.99")
        land(root, "orders/dt=2026-03-08/orders.csv", HEADER, "2,1,2026-03-08 12:00:00,paid,one,9.99")

        def check_has_failed():
            record = instance.get_latest_asset_check_evaluation_record(held)
            return record and record.status.value == "FAILED"

        wait_for(lambda: project.status("orders").rows == before + 1 and check_has_failed(), "the sensor's second run")
        assert before > 0 and [note.path for note in project.status("orders").held] == [
            "orders/dt=2026-03-08/orders.csv"
        ]

        wait_for(lambda: graphql(url, "{version}"), "the web server")
        params = {
            "assetSelection": [{"path": ["orders"]}],
            "partitionNames": [f"2026-03-0{day}" for day in (3, 4, 5)],
            "runConfigData": {"ops": {"load_orders": {"config": {"reload": True}}}},
        }
        backfill = graphql(url, BACKFILL, params=params)["launchPartitionBackfill"]["backfillId"]
        [run] = wait_for(lambda: finished(**{"dagster/backfill": backfill}), "the backfill")
        assert run.is_success and [run.tags[tag] for tag in RANGE] == ["2026-03-03", "2026-03-05"]
        assert project.history("orders").commits[0].summary["files"] == 3
        assert project.verify("orders").rows == before + 1

        page.open(f"{url}/assets/orders?view=checks", "schema_and_types_survived", "no_rejects_or_held_files")
        page.screenshot("checks")
        page.open(f"{url}/assets/orders", "Orders from the shop", "decimal(12,2)")
        page.screenshot("asset")
        page.open(f"{url}/asset-groups/", "daily_revenue", "orders_files")
        page.screenshot("lineage")
