"""Sizes, durations and shares as people write them."""

import re
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from typing import NewType

Bytes = NewType("Bytes", int)

_QUANTITY = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]{1,15})?)\s*([a-z%]*)\s*")
_BYTES = {"b": 1} | {f"{prefix}{i}b": 1024**power for power, prefix in enumerate("kmgt", 1) for i in ("", "i")}
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True)
class Allowance:
    """A number of records, or a percentage of them."""

    amount: Fraction
    percent: bool

    def allows(self, count: int, total: int) -> bool:
        return count <= (self.amount * total / 100 if self.percent else self.amount)

    def __str__(self) -> str:
        return f"{float(self.amount):g}%" if self.percent else str(self.amount)


def _quantity(text: str, units: dict[str, int], example: str) -> Fraction:
    match = _QUANTITY.fullmatch(text.lower())
    if not match or match[2] not in units:
        raise ValueError(f"{text!r} is not {example}")
    return Fraction(match[1]) * units[match[2]]


def parse_bytes(text: str) -> Bytes:
    return Bytes(int(_quantity(text, _BYTES | {"": 1}, "a size such as 128MB or 2GB")))


def parse_duration(text: str) -> timedelta:
    seconds = _quantity(text, _SECONDS, "a duration such as 30s, 10m, 12h or 7d")
    if seconds > 36_500 * _SECONDS["d"]:
        raise ValueError(f"{text!r} is longer than the limit of 100 years")
    return timedelta(seconds=float(seconds))


def parse_allowance(text: str) -> Allowance:
    example = "a whole count such as 10, or a share such as 0.5%"
    allowance = Allowance(_quantity(text, {"": 1, "%": 1}, example), percent="%" in text)
    if allowance.amount > 100 if allowance.percent else allowance.amount.denominator != 1:
        raise ValueError(f"{text!r} is not {example}")
    return allowance


def format_bytes(size: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TB"
