"""What one expectation found in the deliveries of one load."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

EXAMPLES = 3
_LONGEST = 60


@dataclass(frozen=True)
class Findings:
    failures: dict[str, str] = field(default_factory=dict)
    """What is wrong, by the name of each delivery that fails."""
    checked: int = 0
    unexpected: int = 0


def shown(value: Any) -> str:
    if isinstance(value, dict):
        values = [shown(each) for each in value.values()]
        return values[0] if len(values) == 1 else f"({', '.join(values)})"
    text = "null" if value is None else repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."


def unexpected_rows(unexpected: int, checked: int, examples: Iterable[str]) -> str:
    listed = ", ".join(list(dict.fromkeys(examples))[:EXAMPLES])
    return f"{unexpected:,} of {checked:,} rows unexpected, such as {listed}"


def no_verdict(error: Exception) -> str:
    return f"could not be evaluated ({str(error)[:200]})"
