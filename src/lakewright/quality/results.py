"""What a contract's expectations said of one load. Light to import."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lakewright.contract import Expectation

_COLUMN_KWARGS = ("column", "column_A", "column_B", "column_list")


@dataclass(frozen=True)
class ExpectationResult:
    """One expectation over the deliveries of one load. Plain values only: it is kept in the commit's summary."""

    number: int
    """Its place in the contract's list, from 0."""
    type: str
    severity: str
    success: bool
    message: str
    """For a person: the expectation, its column, and what was found."""
    mark: str = ""
    """`mark_of` the expectation, by which a result is matched to it after the contract has been edited."""
    files: int = 0
    failed_files: int = 0
    checked: int = 0
    """Rows, where the expectation judges single rows."""
    unexpected: int = 0


@dataclass(frozen=True)
class Evaluation:
    results: tuple[ExpectationResult, ...] = ()
    held: dict[str, str] = field(default_factory=dict)
    """The deliveries that must not be loaded, by `_source_file`, with the reason."""


def kept_results(summary: Mapping[str, Any]) -> tuple[ExpectationResult, ...]:
    """The results in a commit's summary."""
    return tuple(ExpectationResult(**each) for each in summary.get("expectations", ()))


def mark_of(expectation: Expectation) -> str:
    text = repr((expectation.type, sorted(expectation.kwargs.items())))
    return hashlib.blake2s(text.encode(errors="backslashreplace"), digest_size=4).hexdigest()


def columns_of(expectation: Expectation) -> list[str]:
    """The columns that the expectation is about."""
    given = expectation.kwargs
    listed = [] if expectation.type.startswith("expect_table_") else given.get("column_list", [])
    single = [given[key] for key in _COLUMN_KWARGS[:-1] if key in given]
    return [str(name) for name in (*single, *(listed if isinstance(listed, list) else [listed]))]


def label_of(expectation: Expectation) -> str:
    """The expectation as a person would write it, with long values cut short."""
    rest = {key: str(value) for key, value in expectation.kwargs.items() if key not in _COLUMN_KWARGS}
    values = [f"{key}={text if len(text) <= 40 else f'{text[:37]}...'}" for key, text in rest.items()]
    return f"{expectation.type}({', '.join([*columns_of(expectation), *values])})"


def failure_of(expectation: Expectation) -> str:
    """The words by which the reason of a held file names this expectation."""
    return f"{label_of(expectation)} failed"
