"""Expectations that judge a delivery's rows together. The columns that one names are held in memory."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakewright.contract import Contract
from lakewright.quality import library
from lakewright.quality.findings import EXAMPLES, Findings, no_verdict, shown, unexpected_rows
from lakewright.quality.rules import Rule
from lakewright.quality.staged import DELIVERY, StagedRows, by_delivery
from lakewright.quality.values import frame_of

_TRUE_OF_EVERY_PART = re.compile("to_be_unique$|distinct_values_to_be_in_set")


def judge_names(rule: Rule, contract: Contract, staged: StagedRows) -> Findings:
    problem = _problem(rule, pa.table({name: pa.nulls(0) for name in contract.columns}))
    return Findings(dict.fromkeys(staged.names, problem) if problem else {})


def judge_by_file(rule: Rule, staged: StagedRows) -> Findings:
    schema = pa.schema([*map(staged.layout.schema.field, rule.columns), (DELIVERY, pa.int32())])
    rows = pa.concat_tables(
        [schema.empty_table(), *(rule.select(w).cast(schema) for w in staged.windows(rule.columns))]
    )
    if len(staged.names) > 1 and _TRUE_OF_EVERY_PART.search(rule.declared.type) and _is_flawless(rule, rows):
        return Findings()
    failures: dict[str, str] = {}
    verdicts: dict[int, str | None] = {}
    for place, own in enumerate(by_delivery(rows, len(staged.names))):
        # A rule that names no column sees only the count of rows.
        case = place if rule.fields else own.num_rows
        if case not in verdicts:
            verdicts[case] = _problem(rule, _frame(rule, own))
        if problem := verdicts[case]:
            failures[staged.names[place]] = problem
    return Findings(failures)


def _is_flawless(rule: Rule, rows: pa.Table) -> bool:
    return getattr(rule.expectation, "mostly", 1) == 1 and _problem(rule, _frame(rule, rows)) is None


def _frame(rule: Rule, rows: pa.Table) -> pa.Table:
    frame = frame_of(rows, rule.fields)
    if not rule.is_statistic:
        return frame
    [name], values = frame.column_names, frame.column(0).drop_null()
    if len(values) and not pa.types.is_floating(values.type) and re.search("sum|mean", rule.declared.type):
        # Added up as floats, 0.10 and 0.20 would be more than 0.30.
        total = Fraction(pc.sum(values.cast(pa.decimal256(76, getattr(values.type, "scale", 0)))).as_py())
        return pa.table({name: [float(total / len(values) if "mean" in rule.declared.type else total)]})
    # Only through text does a decimal become its nearest float.
    values = values.cast(pa.string()) if pa.types.is_decimal(values.type) else values
    return pa.table({name: values.cast(pa.float64(), safe=False)})


def _problem(rule: Rule, frame: pa.Table) -> str | None:
    try:
        success, account = library.judge_whole(rule.expectation, frame)
    except library.NoVerdict as error:
        return no_verdict(error)
    return None if success else _describe(account)


def _describe(account: Mapping[str, Any]) -> str:
    examples = [shown(value) for value in account.get("partial_unexpected_list") or ()]
    if "element_count" in account and examples:
        return unexpected_rows(account["unexpected_count"], account["element_count"], examples)
    listed = {"found": examples, "lacks": [shown(value) for value in account.get("partial_missing_list") or ()]}
    if any(listed.values()):
        return " and ".join(f"{verb} {', '.join(values[:EXAMPLES])}" for verb, values in listed.items() if values)
    return f"found {shown(account.get('observed_value'))}"
