"""What starts a table's loads: a sensor on its landing files, and the contract's schedule."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dagster as dg

from lakewright.contract import Contract
from lakewright.operations.report import counted
from lakewright.orchestration.assets import BACKLOG_TAG
from lakewright.orchestration.partitions import ranges_of, window_of_table
from lakewright.orchestration.specs import identifier
from lakewright.project import Project

if TYPE_CHECKING:
    from lakewright.operations.status import Backlog

INTERVAL_SECONDS = 30
_LONGEST_PAUSE = 3600
_UNFINISHED = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")]


@dataclass(frozen=True)
class _Attempts:
    """The sensor's cursor. Run keys would not do, since they also suppress the run after a failed one."""

    backlog: str = ""
    count: int = 0
    last: float = 0

    @property
    def pause(self) -> float:
        return self.last + min(INTERVAL_SECONDS << min(self.count - 1, 16), _LONGEST_PAUSE) - time.time()


def landing_sensor(root: Path, contract: Contract) -> dg.SensorDefinition:
    name = contract.name

    def tick(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        if busy := _busy(context.instance, name):
            return busy
        project = Project(root)
        backlog, before = project.backlog(name), _Attempts(*json.loads(context.cursor or "[]"))
        if not (requests := _requests(contract, backlog)):
            return dg.SensorResult(skip_reason=_why_not(backlog), cursor="[]")
        work = repr((project.contract(name), sorted(backlog.ready), backlog.gone))
        mark = hashlib.blake2s(work.encode(errors="backslashreplace")).hexdigest()
        if mark == before.backlog and before.pause > 0:
            return dg.SkipReason(f"The last run left these files. The next starts in {before.pause:.0f} s.")
        attempts = _Attempts(mark, before.count + 1 if mark == before.backlog else 1, time.time())
        return dg.SensorResult(requests, cursor=json.dumps(astuple(attempts)))

    return dg.SensorDefinition(
        name=f"{identifier(name)}_landing",
        evaluation_fn=tick,
        asset_selection=dg.AssetSelection.assets(dg.AssetKey(name)),
        description=f"Loads {name} when files are ready.",
        minimum_interval_seconds=INTERVAL_SECONDS,
        default_status=dg.DefaultSensorStatus.STOPPED if contract.schedule else dg.DefaultSensorStatus.RUNNING,
    )


def schedule(root: Path, contract: Contract, partitions: dg.PartitionsDefinition | None) -> dg.ScheduleDefinition:
    """Raises ContractError if `schedule` is no cron expression."""
    name = contract.name

    def tick(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest | dg.SkipReason]:
        if busy := _busy(context.instance, name):
            yield busy
        elif contract.source is None:
            latest = partitions.get_last_partition_key() if partitions else None
            yield dg.RunRequest(partition_key=latest, tags={BACKLOG_TAG: name})
        elif requests := _requests(contract, backlog := Project(root).backlog(name)):
            yield from requests
        else:
            yield dg.SkipReason(_why_not(backlog))

    try:
        return dg.ScheduleDefinition(
            name=f"{identifier(name)}_schedule",
            cron_schedule=contract.schedule,
            execution_timezone="UTC",
            execution_fn=tick,
            job=dg.define_asset_job(f"{identifier(name)}_job", dg.AssetSelection.assets(dg.AssetKey(name))),
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        problem = f'{contract.schedule!r} is not a cron expression. Write five fields, such as "15 * * * *"'
        raise contract.origin.error(("schedule",), problem) from None


def _busy(instance: dg.DagsterInstance, name: str) -> dg.SkipReason | None:
    runs = instance.get_run_ids(dg.RunsFilter(statuses=_UNFINISHED, tags={BACKLOG_TAG: name}), limit=1)
    return dg.SkipReason(f"The run {runs[0]} is under way. If its process is gone, terminate it.") if runs else None


def _requests(contract: Contract, backlog: Backlog) -> list[dg.RunRequest]:
    tags: dict[str, Any] = {BACKLOG_TAG: contract.name}
    if contract.mode == "replace" and backlog.held:
        return []
    if (window := window_of_table(contract)) is None:
        return [dg.RunRequest(tags=tags)] if backlog.ready or backlog.gone else []
    return [
        dg.RunRequest(partition_key=start, tags=tags)
        if start == end
        else dg.RunRequest(
            tags={**tags, "dagster/asset_partition_range_start": start, "dagster/asset_partition_range_end": end}
        )
        for start, end in ranges_of(window, (file.path for file in backlog.ready))
    ]


def _why_not(backlog: Backlog) -> str:
    if backlog.ready and backlog.held:
        return f"The table stays as it is while a file is held: {backlog.held[0]}"
    if backlog.ready:
        return "Files are ready, but `source.window.start` is still to come."
    counts = {"held": len(backlog.held), "waiting": len(backlog.waiting)}
    return " ".join(["No file is ready.", *(f"{counted(n, 'file')} {state}." for state, n in counts.items() if n)])
