"""From a project's folder to Dagster's `Definitions`."""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import dagster as dg

from lakewright.contract import Contract
from lakewright.errors import ContractError
from lakewright.orchestration import specs, triggers
from lakewright.orchestration.assets import broken_asset, described, loaded_asset, written_table_checks
from lakewright.orchestration.io_manager import TableIOManager
from lakewright.orchestration.partitions import partitions_of
from lakewright.orchestration.upkeep import health_sensor, upkeep_job
from lakewright.project import Project


def build_definitions(root: str | os.PathLike[str], assets: Sequence[dg.AssetsDefinition] = ()) -> dg.Definitions:
    """Assets, checks, sensors, schedules and upkeep for each contract, with the assets and checks in `assets/*.py`.

    `assets` are for those that write to a contract and are defined elsewhere. A wrong contract becomes an asset that
    shows its error and fails, and the other tables go on.
    """
    project = Project(root)
    modules = list(_import_own(project.root / "assets"))
    parts = _Parts(project, [*dg.load_assets_from_modules(modules, include_specs=True), *assets])
    for name in project.tables:
        try:
            parts.add(project.contract(name))
        except ContractError as error:
            dg.get_dagster_logger().error(str(error))
            if parts.own_spec(name) is None:
                parts.assets.append(broken_asset(name, error))
    upkeep = upkeep_job(project.root)
    return dg.Definitions(
        assets=[*parts.assets, *parts.own],
        asset_checks=[*parts.checks, *dg.load_asset_checks_from_modules(modules)],
        sensors=[*parts.sensors, health_sensor(project.root, parts.contracts, upkeep)],
        schedules=parts.schedules,
        jobs=[upkeep],
        resources={specs.IO_MANAGER: TableIOManager(project.root)},
    )


@dataclass
class _Parts:
    project: Project
    own: list[Any]
    contracts: list[Contract] = field(default_factory=list)
    assets: list[dg.AssetsDefinition | dg.AssetSpec] = field(default_factory=list)
    checks: list[dg.AssetChecksDefinition] = field(default_factory=list)
    sensors: list[dg.SensorDefinition] = field(default_factory=list)
    schedules: list[dg.ScheduleDefinition] = field(default_factory=list)

    @functools.cached_property
    def _own_specs(self) -> dict[dg.AssetKey, dg.AssetSpec]:
        return {spec.key: spec for each in self.own if isinstance(each, dg.AssetsDefinition) for spec in each.specs}

    def own_spec(self, name: str) -> dg.AssetSpec | None:
        return self._own_specs.get(dg.AssetKey(name))

    def add(self, contract: Contract) -> None:
        """Adds nothing if it raises ContractError."""
        root, own = self.project.root, self.own_spec(contract.name)
        if own and contract.source:
            raise contract.origin.error(("source",), "an asset of your own has this table's name. Rename one of them")
        if contract.schedule and (own or contract.source):
            partitions = own.partitions_def if own else partitions_of(contract)
            self.schedules.append(triggers.schedule(root, contract, partitions))
        self.contracts.append(contract)
        if contract.source:
            self.assets += [specs.landing_spec(contract, self.project.settings), loaded_asset(root, contract)]
            self.sensors.append(triggers.landing_sensor(root, contract))
            return
        self.checks.append(written_table_checks(root, contract))
        if own is None:
            self.assets.append(specs.table_spec(contract))
        else:
            self.own = [_with_contract(each, contract) for each in self.own]


def _with_contract(asset: Any, contract: Contract) -> Any:
    key = dg.AssetKey(contract.name)
    if not isinstance(asset, dg.AssetsDefinition) or key not in asset.keys:
        return asset
    return asset.map_asset_specs(lambda spec: described(spec, contract) if spec.key == key else spec)


def _import_own(folder: Path) -> Iterator[ModuleType]:
    for path in sorted(folder.glob("[!._]*.py")):
        spec = importlib.util.spec_from_file_location(f"{folder.name}.{path.stem}", path)
        assert spec and spec.loader
        known = sys.modules.get(spec.name)
        # One of these modules may have imported another already, and its assets must not be defined twice.
        if known is None or known.__file__ != str(path):
            sys.modules[spec.name] = known = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(known)
        yield known
