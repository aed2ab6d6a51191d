"""A round over all tables: it starts upkeep where that is due, and reports what goes wrong between loads."""

# Dagster reads the annotations of these functions, so they are not postponed here.

import json
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg

from lakewright.contract import Contract
from lakewright.orchestration import specs
from lakewright.orchestration.checks import FILES_WORTH_A_RUN, Checks
from lakewright.orchestration.runs import failing_as_step, logging_project, printable
from lakewright.project import Project

UPKEEP_TAG = "lakewright/upkeep"
_BETWEEN_RUNS, _BETWEEN_VACUUMS = timedelta(hours=1), timedelta(days=1)
_TICK_SECONDS = 30
"""Dagster gives up on a tick after a minute. The next one goes on with the tables that this one did not reach."""


def upkeep_job(root: Path) -> dg.JobDefinition:
    # Upkeep is safe beside loads. One pool for all tables keeps it from taking the machine.
    @dg.op(config_schema={"table": str}, pool="lakewright_upkeep")
    def optimize_and_vacuum(context: dg.OpExecutionContext) -> None:
        with failing_as_step(context.retry_number):
            project = logging_project(root, context.log)
            for operation in (project.optimize, project.vacuum):
                context.log.info(printable("\n".join(operation(context.op_config["table"]).lines())))

    @dg.job(description="Compacts and sorts one table, and deletes the files that its `retention` no longer keeps.")
    def lakewright_upkeep() -> None:
        optimize_and_vacuum()

    return lakewright_upkeep


def health_sensor(root: Path, contracts: Sequence[Contract], job: dg.JobDefinition) -> dg.SensorDefinition:
    def tick(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        # By table: when it was last looked at, and what was last reported of it.
        seen = json.loads(context.cursor or "{}")
        project, deadline = Project(root), time.monotonic() + _TICK_SECONDS
        requests: list[dg.RunRequest] = []
        events: list[dg.AssetCheckEvaluation] = []
        for contract in sorted(contracts, key=lambda each: seen.get(each.name, [0])[0]):
            checks, name = Checks(project, contract), contract.name
            reported = seen.get(name, [0, {}])[1]
            events += _changes(checks, contract, reported)
            seen[name] = [time.time(), reported]
            try:
                if _is_due(context.instance, checks, contract):
                    config = {"ops": {"optimize_and_vacuum": {"config": {"table": name}}}}
                    requests.append(dg.RunRequest(run_config=config, tags={UPKEEP_TAG: name}))
            except Exception as error:
                # One table must not end the round; its checks have just reported the same error.
                context.log.warning(printable(project.settings.redact(f"{name}: {error}")))
            if time.monotonic() > deadline:
                break
        return dg.SensorResult(requests, asset_events=events, cursor=json.dumps(seen))

    return dg.SensorDefinition(
        name="lakewright_health",
        evaluation_fn=tick,
        job=job,
        description="Starts upkeep where it is due, and reports overdue deliveries and held files between loads.",
        minimum_interval_seconds=300,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )


def _changes(
    checks: Checks, contract: Contract, reported: dict[str, list[object]]
) -> Iterator[dg.AssetCheckEvaluation]:
    """A feed that stops, or a file that is held without being read, starts no run in which a check could fail."""
    for check in (specs.DELIVERIES, specs.LAYOUT, *[specs.FRESHNESS] * (contract.freshness is not None)):
        verdict = checks.verdict(check)
        state: list[object] = [verdict.passed, verdict.severity.value]
        if reported.get(check) != state and (check in reported or not verdict.passed):
            yield dg.AssetCheckEvaluation(dg.AssetKey(contract.name), check, **verdict.fields())
        reported[check] = state


def _is_due(instance: dg.DagsterInstance, checks: Checks, contract: Contract) -> bool:
    now, tags = datetime.now(UTC), {UPKEEP_TAG: contract.name}
    latest = instance.get_run_records(dg.RunsFilter(tags=tags), limit=1)
    if latest and (not latest[0].dagster_run.is_finished or now - latest[0].create_timestamp < _BETWEEN_RUNS):
        return False
    if checks.files_to_optimize >= FILES_WORTH_A_RUN:
        return True
    done = instance.get_run_records(dg.RunsFilter(tags=tags, statuses=[dg.DagsterRunStatus.SUCCESS]), limit=1)
    vacuumed = done[0].create_timestamp if done else datetime.min.replace(tzinfo=UTC)
    if checks.status.version is None or now - vacuumed < _BETWEEN_VACUUMS:
        return False
    # Each commit replaces a version, whose files may go once the retention has passed.
    with checks.project.open(contract.name) as (current, table):
        commits = [each for each in table.history() if each.version and each.operation != "vacuum"]
    return any(vacuumed < commit.time + current.retention <= now for commit in commits)
