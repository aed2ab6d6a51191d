"""Hold staged rows against a contract's expectations, one delivery at a time."""

from __future__ import annotations

from collections.abc import Sequence

from lakewright.contract import Contract
from lakewright.layout.model import DataFile, Layout
from lakewright.quality.by_file import judge_by_file, judge_names
from lakewright.quality.by_row import judge_by_row
from lakewright.quality.findings import Findings
from lakewright.quality.results import Evaluation, ExpectationResult, failure_of, label_of, mark_of
from lakewright.quality.rules import Rule, rules_of
from lakewright.quality.staged import StagedRows

_REMEDY = "Have the file corrected, change the expectation, or give it `severity: warning`."


def check_expectations(contract: Contract) -> None:
    """Raises ContractError for a misspelt type, kwarg or column, and for a value of the wrong kind."""
    rules_of(contract)


def evaluate(contract: Contract, layout: Layout, files: Sequence[DataFile], names: Sequence[str]) -> Evaluation:
    """Each of the deliveries `names` is judged on its own rows alone. An exception in an expectation is a failure."""
    rules, staged = rules_of(contract), StagedRows(layout, files, names)
    by_row = iter(judge_by_row([rule for rule in rules if rule.scope == "row"], staged))
    results: list[ExpectationResult] = []
    reasons: dict[str, list[str]] = {}
    for number, rule in enumerate(rules):
        if rule.scope == "row":
            found = next(by_row)
        else:
            found = judge_by_file(rule, staged) if rule.scope == "file" else judge_names(rule, contract, staged)
        results.append(_result(number, rule, found, len(names)))
        for name, problem in found.failures.items() if rule.declared.severity == "critical" else ():
            reasons.setdefault(name, []).append(f"{failure_of(rule.declared)}: {problem}.")
    return Evaluation(tuple(results), {name: " ".join([*found, _REMEDY]) for name, found in reasons.items()})


def _result(number: int, rule: Rule, found: Findings, files: int) -> ExpectationResult:
    message = f"{label_of(rule.declared)} passed"
    if found.failures:
        (name, problem), others = next(iter(found.failures.items())), len(found.failures) - 1
        message = f"{failure_of(rule.declared)} in {name}: {problem}" + f" (and in {others:,} more)" * bool(others)
    return ExpectationResult(
        number=number,
        type=rule.declared.type,
        severity=rule.declared.severity,
        success=not found.failures,
        message=message,
        mark=mark_of(rule.declared),
        files=files,
        failed_files=len(found.failures),
        checked=found.checked,
        unexpected=found.unexpected,
    )
