"""Expectations that judge each row alone.

The library sees as few values as decide the matter: the files' bounds if those suffice, else each distinct value
once. Its verdicts are then counted by delivery, so neither batches nor other files bear on a file's result.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.landing.vectors import Index
from lakewright.layout.model import ColumnStats, DataFile
from lakewright.quality import library
from lakewright.quality.findings import EXAMPLES, Findings, no_verdict, shown, unexpected_rows
from lakewright.quality.rules import Rule
from lakewright.quality.staged import DELIVERY, StagedRows, by_delivery
from lakewright.quality.values import frame_of

_TRUE_BETWEEN_BOUNDS = ("expect_column_values_to_be_between", "expect_column_values_to_not_be_null")
_PROBE_ROWS = 16 << 10
_THREADS = 2


def judge_by_row(rules: Sequence[Rule], staged: StagedRows) -> list[Findings]:
    settled = [_judge_bounds(rule, staged.files) for rule in rules]
    tallies = {n: _Tally(rule, staged.names) for n, rule in enumerate(rules) if settled[n] is None}
    if tallies:
        _fill(list(tallies.values()), staged)
    return [found or tallies[n].findings() for n, found in enumerate(settled)]


def _fill(tallies: Sequence[_Tally], staged: StagedRows) -> None:
    """The rules judge one window side by side, while the next is read."""
    windows = staged.windows(list(dict.fromkeys(name for tally in tallies for name in tally.rule.columns)))
    with ThreadPoolExecutor(_THREADS, "lakewright") as pool:
        rows = next(windows, None)
        while rows is not None:
            tasks = [pool.submit(tally.add, tally.rule.select(rows)) for tally in tallies]
            rows = next(windows, None)
            for task in tasks:
                task.result()


def _judge_bounds(rule: Rule, files: Sequence[DataFile]) -> Findings | None:
    """A pass, if the statistics prove one. They are never narrower than the data."""
    if rule.declared.type not in _TRUE_BETWEEN_BOUNDS or rule.where is not None:
        return None
    [field], values, nulls = rule.fields, set(), 0
    for file in files:
        stats = file.stats.get(field.path, ColumnStats())
        bounds = [stats.lower, stats.upper] if stats.nulls != file.rows else []
        if stats.nulls is None or None in bounds or (pa.types.is_floating(field.type) and stats.nans != 0):
            return None
        values.update(bounds)
        nulls += stats.nulls
    try:
        bounding = pa.table({field.name: pa.array([*values, *[None] * bool(nulls)], field.type)})
        failing = library.judge_rows(rule.expectation, bounding)[1]
    except library.NoVerdict:
        return None
    return None if len(failing) else Findings(checked=sum(file.rows for file in files) - nulls)


class _Tally:
    def __init__(self, rule: Rule, names: Sequence[str]) -> None:
        self.rule, self.names = rule, names
        self.checked, self.unexpected = np.zeros((2, len(names)), np.int64)
        self.examples: defaultdict[int, list[str]] = defaultdict(list)
        self.errors: dict[int, str] = {}

    def add(self, rows: pa.Table) -> None:
        try:
            self._count(rows)
        except library.NoVerdict:
            for place, own in enumerate(by_delivery(rows, len(self.names))):
                try:
                    self._count(own)
                except library.NoVerdict as error:
                    self.errors[place] = no_verdict(error)

    def _count(self, rows: pa.Table) -> None:
        if not rows.num_rows:
            return
        codes, firsts = _distinct([field.of(rows).combine_chunks() for field in self.rule.fields])
        judged = frame_of(rows.select(self.rule.columns).take(firsts), self.rule.fields)
        applied, failing = library.judge_rows(self.rule.expectation, judged)
        places = rows[DELIVERY].to_numpy()

        def spread(numbers: Index) -> Index:
            chosen = np.zeros(len(firsts), bool)
            chosen[numbers] = True
            return np.flatnonzero(chosen[codes])

        counted = places if len(applied) == len(firsts) else places[spread(applied)]
        self.checked += np.bincount(counted, minlength=len(self.names))
        if len(failing):
            bad = spread(failing)
            self.unexpected += np.bincount(places[bad], minlength=len(self.names))
            for place, first in zip(*np.unique(places[bad], return_index=True), strict=True):
                if len(self.examples[place]) < EXAMPLES:
                    self.examples[place].append(shown(judged.slice(codes[bad[first]], 1).to_pylist()[0]))

    def findings(self) -> Findings:
        failures = {self.names[place]: error for place, error in sorted(self.errors.items())}
        for place, examples in sorted(self.examples.items()):
            checked, unexpected = int(self.checked[place]), int(self.unexpected[place])
            if (checked - unexpected) / checked < self.rule.expectation.mostly:
                failures.setdefault(self.names[place], unexpected_rows(unexpected, checked, examples))
        return Findings(failures, int(self.checked.sum()), int(self.unexpected.sum()))


def _distinct(columns: Sequence[pa.Array]) -> tuple[Index, Index]:
    """A code for each row, and a row for each code. Rows that share a code have equal values."""
    count = len(columns[0])
    if any(column.type.num_fields or _hardly_repeats(column) for column in columns):
        return np.arange(count), np.arange(count)
    codes = _codes(columns[0])
    for column in columns[1:]:
        codes = _codes(pa.array((codes.astype(np.int64) << 32) | _codes(column)))
    firsts = np.zeros(codes.max() + 1, np.int64)
    firsts[codes] = np.arange(count)
    return codes, firsts


def _hardly_repeats(column: pa.Array) -> bool:
    if len(column) < _PROBE_ROWS or pa.types.is_dictionary(column.type):
        return False
    return bool(pc.count_distinct(column.slice(0, _PROBE_ROWS)).as_py() > 0.9 * _PROBE_ROWS)


def _codes(column: pa.Array) -> Index:
    values = column.indices if pa.types.is_dictionary(column.type) else column
    codes: Index = pc.dictionary_encode(values, null_encoding="encode").indices.to_numpy()
    return codes
