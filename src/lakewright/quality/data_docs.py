"""Great Expectations' Data Docs, from the results that were kept with each load."""

from __future__ import annotations

import html
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from lakewright.contract import Contract, Expectation
from lakewright.quality.library import gx
from lakewright.quality.results import ExpectationResult, mark_of
from lakewright.quality.rules import rules_of

LOADS_PER_TABLE = 30


@dataclass(frozen=True)
class Validation:
    contract: Contract
    version: int
    time: datetime
    results: Sequence[ExpectationResult]


def write_data_docs(contracts: Sequence[Contract], validations: Sequence[Validation], folder: Path) -> Path:
    """A suite for each table and a page for each of its latest loads, given oldest first. Returns the index page."""
    # The library deletes what it does not know in a site's folder, so it gets one of its own.
    with tempfile.TemporaryDirectory(prefix="lakewright-") as site:
        context = _context(site)
        for contract in contracts:
            rules_of(contract)
            context.suites.add(gx.ExpectationSuite(contract.name, list(map(_configuration, contract.expectations))))
            for validation in [each for each in validations if each.contract is contract][-LOADS_PER_TABLE:]:
                _store(context, validation)
        context.build_data_docs()
        shutil.copytree(site, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    return folder / "index.html"


def _context(site: str) -> Any:
    types = gx.data_context.types.base
    backend = {"class_name": "TupleFilesystemStoreBackend", "base_directory": site}
    config = types.DataContextConfig(
        store_backend_defaults=types.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        data_docs_sites={"lake": {"class_name": "SiteBuilder", "show_how_to_buttons": False, "store_backend": backend}},
        analytics_enabled=False,
    )
    return gx.get_context(config, mode="ephemeral")


def _configuration(expectation: Expectation) -> Any:
    kwargs = {name: value for name, value in expectation.kwargs.items() if name != "row_condition"}
    condition = expectation.kwargs.get("row_condition")
    return gx.expectations.expectation_configuration.ExpectationConfiguration(
        expectation.type,
        kwargs,
        notes=html.escape(f"Only for the rows where {condition}") if condition else None,
        severity=expectation.severity,
    )


def _store(context: Any, validation: Validation) -> None:
    """Results of expectations that the contract no longer has are left out."""
    name, declared = validation.contract.name, {mark_of(each): each for each in validation.contract.expectations}
    results = [_result(declared[each.mark], each) for each in validation.results if each.mark in declared]
    if not results:
        return
    passed, run = (
        sum(each.success for each in results),
        gx.RunIdentifier(f"version-{validation.version}", validation.time),
    )
    statistics = {
        "evaluated_expectations": len(results),
        "successful_expectations": passed,
        "unsuccessful_expectations": len(results) - passed,
        "success_percent": 100 * passed / len(results),
    }
    meta = {"great_expectations_version": gx.__version__, "run_id": run, "batch_spec": {"data_asset_name": name}}
    keys = gx.data_context.types.resource_identifiers
    context.validation_results_store.set(
        keys.ValidationResultIdentifier(keys.ExpectationSuiteIdentifier(name), run, name),
        gx.core.ExpectationSuiteValidationResult(
            passed == len(results), results, name, statistics=statistics, meta=meta
        ),
    )


def _result(expectation: Expectation, kept: ExpectationResult) -> Any:
    account: dict[str, Any] = {"observed_value": f"{kept.failed_files:,} of {kept.files:,} files failed"}
    if kept.checked:
        share = 100 * kept.unexpected / kept.checked
        account |= {"element_count": kept.checked, "unexpected_count": kept.unexpected, "unexpected_percent": share}
    return gx.core.ExpectationValidationResult(kept.success, _configuration(expectation), account)
