"""A contract as an asset with its checks."""

# Dagster reads the annotations of these functions, so they are not postponed here.

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from lakewright.contract import Contract
from lakewright.errors import LakewrightError
from lakewright.orchestration import specs
from lakewright.orchestration.checks import Checks
from lakewright.orchestration.partitions import span_of, window_of_table
from lakewright.orchestration.runs import failing_as_step, failure, figures, logging_project, printable
from lakewright.project import Project

BACKLOG_TAG = "lakewright/backlog"
"""Marks a run that a sensor or schedule started, with the name of its table."""

_CONFIG = {
    "reload": dg.Field(
        bool, default_value=False, description="Swap the rows of the selected, loaded files for a fresh read."
    )
}


def pool_of(table: str) -> str:
    return f"lakewright_{specs.identifier(table)}"


def loaded_asset(root: Path, contract: Contract) -> dg.AssetsDefinition:
    """Load and checks share one step, so that they share one process and the checks see what the load held."""
    name, window = contract.name, window_of_table(contract)

    @dg.multi_asset(
        name=f"load_{specs.identifier(name)}",
        specs=[specs.table_spec(contract)],
        check_specs=specs.check_specs(contract),
        can_subset=True,
        config_schema=_CONFIG,
        backfill_policy=dg.BackfillPolicy.single_run() if window else None,
        pool=pool_of(name),
    )
    def load(context: dg.AssetExecutionContext) -> Iterator[Any]:
        project, wanted = logging_project(root, context.log), context.selected_asset_check_keys
        checks = Checks(project, contract)
        if context.selected_asset_keys:
            start, end = None, None
            is_partitioned = window and (context.has_partition_key or context.has_partition_key_range)
            if window and is_partitioned:
                start, end = span_of(window, context.partition_time_window, BACKLOG_TAG in context.run.tags)
            try:
                reload = context.op_execution_context.op_config["reload"]
                report = project.ingest(name, start=start, end=end, reload=reload)
                checks = Checks(project, contract, report)
                status = checks.status
            except LakewrightError as error:
                if isinstance(ending := failure(error, context.retry_number), dg.Failure):
                    yield from checks.results(wanted)
                raise ending from error
            context.log.info(printable("\n".join(report.lines())))
            # The figures are the whole run's, so only its last partition carries them.
            last = context.partition_key_range.end if is_partitioned else None
            context.add_asset_metadata(figures(report, status), name, last)
            yield dg.MaterializeResult(asset_key=name, data_version=dg.DataVersion(str(status.version)))
        yield from checks.results(wanted)

    return load


def written_table_checks(root: Path, contract: Contract) -> dg.AssetChecksDefinition:
    """For a table whose rows come from someone's own asset."""

    @dg.multi_asset_check(
        name=f"check_{specs.identifier(contract.name)}", specs=specs.check_specs(contract), can_subset=True
    )
    def check(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        yield from Checks(Project(root), contract).results(context.selected_asset_check_keys)

    return check


def described(own: dg.AssetSpec, contract: Contract) -> dg.AssetSpec:
    """Someone's own asset, with what its contract knows and it does not say itself."""
    table = specs.table_spec(contract)
    return own.replace_attributes(
        description=own.description or table.description,
        metadata={**table.metadata, **own.metadata},
        group_name=table.group_name if own.group_name in (None, "default") else own.group_name,
        owners=own.owners or table.owners,
        kinds=own.kinds or table.kinds,
    )


def broken_asset(name: str, error: LakewrightError) -> dg.AssetsDefinition:
    """Stands in for a table whose contract is wrong, so that the graph stays whole and shows the error."""
    spec = dg.AssetSpec(name, description=f"The contract is wrong: {error}", group_name="broken_contracts")

    @dg.multi_asset(name=f"load_{specs.identifier(name)}", specs=[spec.with_io_manager_key(specs.IO_MANAGER)])
    def refuse() -> None:
        with failing_as_step(0):
            raise type(error)(f"{error} Mend it, and reload the definitions.")

    return refuse
