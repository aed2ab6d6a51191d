"""A project's definitions, run in this process against a Dagster instance in memory."""

import shutil
from pathlib import Path

import pytest

dg = pytest.importorskip("dagster")

from lakewright.orchestration import build_definitions  # noqa: E402

REPOSITORY = Path(__file__).parent.parent
RANGE = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")


def copy_reference(root):
    for name in ("assets", "landing", "pipelines"):
        shutil.copytree(REPOSITORY / name, root / name)
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(REPOSITORY / name, root)
    return root


class Deployment:
    def __init__(self, root, assets=()):
        self.defs, self.instance, self.cursors = build_definitions(root, assets), dg.DagsterInstance.ephemeral(), {}
        dg.Definitions.validate_loadable(self.defs)

    def run(self, *names, between=None, tags=None, **options):
        tags = {**(tags or {}), **dict(zip(RANGE, between or (), strict=False))}
        return self.defs.resolve_implicit_global_asset_job_def().execute_in_process(
            instance=self.instance,
            asset_selection=list(map(dg.AssetKey, names)),
            tags=tags,
            raise_on_error=False,
            **options,
        )

    def tick(self, sensor):
        context = dg.build_sensor_context(self.instance, self.cursors.get(sensor), definitions=self.defs)
        result = self.defs.resolve_sensor_def(sensor).evaluate_tick(context)
        self.cursors[sensor] = result.cursor
        return result

    def follow(self, name):
        """One tick of the table's sensor, and the runs that it asks for."""
        return [self.run(name, tags=request.tags) for request in self.tick(f"{name}_landing").run_requests]


def failed_checks(result):
    return {each.check_name: each.severity.value for each in result.get_asset_check_evaluations() if not each.passed}


def materialized(result):
    return [event.materialization for event in result.get_asset_materialization_events()]


def failure_of(result):
    return str(result.get_step_failure_events()[0].event_specific_data.error)
