"""Tables as the inputs and outputs of a team's own assets."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import dagster as dg

from lakewright.contract import SOURCE_FILE
from lakewright.errors import HeldError, UsageError
from lakewright.orchestration.partitions import window_of_table
from lakewright.orchestration.runs import failing_as_step, figures, logging_project, printable
from lakewright.project import Project


class TableIOManager(dg.IOManager):
    """An asset's key names its contract."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def load_input(self, context: dg.InputContext) -> Any:
        """In the annotated type: a Polars or pandas frame, or else an Arrow table.

        The input's metadata may give `columns`, a SQL filter `where`, and a `version`.
        """
        options, name = context.definition_metadata or {}, context.asset_key.to_user_string()
        with failing_as_step(_retry_number(context)):
            project = Project(self.root)
            conditions = [f"({each})" for each in (options.get("where"), _partition_filter(project, context)) if each]
            where = " and ".join(conditions) or None
            rows = project.read(name, columns=options.get("columns"), where=where, version=options.get("version"))
        wanted = context.dagster_type.typing_type
        match getattr(wanted, "__module__", "").partition(".")[0]:
            case "polars":
                return wanted(rows)
            case "pandas":
                import pandas  # type: ignore[import-untyped]

                # Pandas' own types would turn integers with nulls into floats.
                return rows.to_pandas(types_mapper=pandas.ArrowDtype)
        return rows

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """Materializing again swaps the rows that the asset, or its partition, wrote before. A merge only adds."""
        if obj is None:
            return
        name = context.asset_key.to_user_string()
        with failing_as_step(_retry_number(context)):
            project = logging_project(self.root, context.log)
            report = project.write(name, obj, delivery=_delivery(project, context))
            if report.held:
                raise HeldError(f"Nothing was written to {name}: {report.held[0].reason}")
            context.log.info(printable("\n".join(report.lines())))
            context.add_output_metadata(figures(report, project.status(name)))


def _retry_number(context: dg.InputContext | dg.OutputContext) -> int:
    try:
        return context.step_context.previous_attempt_count
    except dg.DagsterInvariantViolationError:
        return 0


def _delivery(project: Project, context: dg.OutputContext) -> str | None:
    contract = project.contract(context.asset_key.to_user_string())
    if contract.mode == "merge":
        return None
    if not context.has_asset_partitions:
        return contract.name
    if contract.mode == "replace":
        raise UsageError(f"Each partition would replace all of {contract.name}. Use `mode: append` in its contract.")
    if len(keys := context.asset_partition_keys) > 1:
        raise UsageError(f"{contract.name} is written one partition a run. Remove the asset's backfill policy.")
    return keys[0]


def _partition_filter(project: Project, context: dg.InputContext) -> str | None:
    """The rows of the deliveries in the input's partitions; no filter if those are all of them."""
    from lakewright.landing.discovery import window_of
    from lakewright.operations.write import PREFIX

    if not context.has_asset_partitions:
        return None
    keys, name = context.asset_partition_keys, context.asset_key.to_user_string()
    if not context.has_partition_key and len(keys) == context.asset_partitions_def.get_num_partitions():
        return None
    contract = project.contract(name)
    if window := window_of_table(contract):
        partitions: Any = context.asset_partitions_def
        chosen, names = set(keys), []
        for entry in project.history(name).files:
            if (
                entry.hash
                and entry.state == "loaded"
                and f"{window_of(entry.path, window)[0]:{partitions.fmt}}" in chosen
            ):
                names.append(entry.name)
    elif contract.mode == "append":
        names = [PREFIX + key for key in keys]
    else:
        return None
    quoted = ", ".join("'" + each.replace("'", "''") + "'" for each in names)
    return f"{SOURCE_FILE} in ({quoted})" if names else "false"
