"""What Dagster knows of a table before anything runs."""

from __future__ import annotations

import re
from typing import Any

import dagster as dg

from lakewright.contract import Contract, Expectation, Settings
from lakewright.orchestration.partitions import partitions_of
from lakewright.quality.results import columns_of, label_of, mark_of

IO_MANAGER = "lakewright"
GROUP = "lake"
_KINDS = {"delta": "deltalake"}
"""The names by which Dagster finds its icons."""

SCHEMA, ROWS, DELIVERIES = "schema_and_types_survived", "rows_reconcile", "no_rejects_or_held_files"
LAYOUT, FRESHNESS = "layout_is_healthy", "is_fresh"
_DESCRIPTIONS = {
    SCHEMA: "The table has the contract's schema, and its own library reads each column in the declared type.",
    ROWS: "The records read are the rows stored and the rows rejected, and the table has those rows.",
    DELIVERIES: "No landing file is held (an error), and no reject is open (a warning).",
    LAYOUT: "Few data files are small, overlapping or out of order.",
    FRESHNESS: "A delivery was loaded within the contract's `freshness`.",
}


def identifier(table: str) -> str:
    """Dagster's names have no hyphen."""
    return table.replace("-", "__")


def table_spec(contract: Contract) -> dg.AssetSpec:
    return dg.AssetSpec(
        contract.name,
        deps=[landing_key(contract)] if contract.source else [],
        description=contract.description,
        metadata=_metadata(contract),
        group_name=GROUP,
        owners=[owner if re.fullmatch(r"team:.+|\S+@\S+", owner) else f"team:{owner}" for owner in contract.owners],
        kinds={_KINDS.get(contract.format, contract.format), "parquet"},
        partitions_def=partitions_of(contract),
    ).with_io_manager_key(IO_MANAGER)


def landing_key(contract: Contract) -> dg.AssetKey:
    return dg.AssetKey(["landing", f"{contract.name}_files"])


def landing_spec(contract: Contract, settings: Settings) -> dg.AssetSpec:
    assert contract.source
    extension = re.search(r"\.(csv|json|avro|orc|parquet)", contract.source.path.lower())
    return dg.AssetSpec(
        landing_key(contract),
        description=f"`{contract.source.path}`",
        metadata={"dagster/uri": settings.redact(f"{settings.landing}/{contract.source.path}")},
        group_name=GROUP,
        kinds={contract.source.format or (extension[1] if extension else "file")},
    )


def check_specs(contract: Contract) -> list[dg.AssetCheckSpec]:
    names = [name for name in _DESCRIPTIONS if name != FRESHNESS or contract.freshness is not None]
    descriptions = {name: _DESCRIPTIONS[name] for name in names}
    descriptions |= {name: label_of(each) for name, each in expectation_checks(contract).items()}
    return [
        dg.AssetCheckSpec(name, asset=dg.AssetKey(contract.name), description=text, blocking=name == SCHEMA)
        for name, text in descriptions.items()
    ]


def expectation_checks(contract: Contract) -> dict[str, Expectation]:
    """By the name of its check, which stays the same when expectations on other columns come and go."""
    checks: dict[str, Expectation] = {}
    for each in contract.expectations:
        name = re.sub(r"[^A-Za-z0-9_]", "_", "_".join([each.type, *columns_of(each)]))
        name = name if name.startswith("expect") else f"expect_{name}"
        checks[f"{name}_{mark_of(each)}" if name in checks else name] = each
    return checks


def _metadata(contract: Contract) -> dict[str, Any]:
    columns = [
        dg.TableColumn(name, str(each.type), each.description, dg.TableColumnConstraints(nullable=not each.required))
        for name, each in contract.stored_columns.items()
    ]
    facts = {
        "contract": contract.origin.file,
        "mode": contract.mode,
        "key": ", ".join(contract.key),
        "partitioned by": ", ".join(map(str, contract.partition_by)),
        "ordered by": ", ".join(contract.sort_by or contract.zorder_by or contract.cluster_by),
    }
    return {"dagster/column_schema": dg.TableSchema(columns), **{key: text for key, text in facts.items() if text}}
