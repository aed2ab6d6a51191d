"""How large and how fine a column's numbers are, and the type that leaves them room."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.authoring.drafting.trial import Mark, attempt
from lakewright.conform.fast import lengths, within
from lakewright.contract import Column
from lakewright.contract.types import Decimal, Primitive, Scalar
from lakewright.landing.vectors import matches, text_bytes, unwrap

DOUBLE, BIGINT = Primitive("double"), Primitive("bigint")
_CURRENCY = re.compile("[$€£¥₹]")
_LARGEST_BIGINT = 9.22e18
_PRINTED_DOUBLE_DIGITS = 17
_SPARE_DIGITS = 3
_MOST_MONEY_PLACES = 6


@dataclass(frozen=True)
class Numbers:
    """What some values have in common, read with one decimal mark."""

    low: float = np.inf
    high: float = -np.inf
    fewest_places: int = 1 << 30
    places: int = 0
    digits: int = 0
    """The most significant digits in one value, where that is more than a double prints."""
    floating: bool = False
    """Whether one has an exponent, or is not finite."""
    coded: bool = False
    """Whether one starts with a zero or a plus that a number would lose."""
    marked: bool = False
    """Whether one has a point or a comma."""
    currency: str = ""

    def merge(self, other: Numbers | None) -> Numbers | None:
        if other is None or len({self.currency, other.currency} - {""}) > 1:
            return None
        return Numbers(
            min(self.low, other.low),
            max(self.high, other.high),
            min(self.fewest_places, other.fewest_places),
            max(self.places, other.places),
            max(self.digits, other.digits),
            self.floating or other.floating,
            self.coded or other.coded,
            self.marked or other.marked,
            self.currency or other.currency,
        )

    @property
    def whole(self) -> bool:
        return not self.places and not self.floating

    def type(self, money: bool, count: int) -> Scalar | None:
        """None where only text keeps every digit."""
        if self.floating:
            return DOUBLE
        largest = max(abs(self.low), abs(self.high))
        if self.whole and not money:
            return BIGINT if largest < _LARGEST_BIGINT else None
        money = money and self.places <= _MOST_MONEY_PLACES
        steady = self.places == self.fewest_places and (self.places == 2 or (self.places > 2 and count >= 20))
        if not (money or steady or self.digits > _PRINTED_DOUBLE_DIGITS):
            return DOUBLE
        places = max(self.places, 2)
        needed = len(f"{largest + 1:.0f}") + places
        return None if needed > 38 else Decimal(18 if needed + _SPARE_DIGITS <= 18 else 38, places)


def has_marks(text: pa.Array) -> bool:
    return bool(((text_bytes(text)[0] | 2) == ord(".")).any())  # A comma differs from a point in that one bit.


def measure(text: pa.Array, mark: Mark) -> Numbers | None:
    """None unless a load would take every value as a number. The text has no nulls."""
    trial, currency = attempt(text, Column(DOUBLE), mark), ""
    if not trial.fits and (symbol := _CURRENCY.search(text[trial.rejected[0]].as_py())):
        trial = attempt(text, Column(DOUBLE, trim=(currency := symbol[0])), mark)
    if not trial.fits or trial.values.null_count:
        return None
    values, marked, floating = unwrap(trial.values, np.float64), has_marks(text), False
    if within(text, ",", "9").all() and not (text_bytes(text)[0][text_bytes(text)[1][1:] - 1] == ord("-")).any():
        coded = _has_leading_zero(text)
    else:
        floating = bool(matches(text, "[A-Za-z]").any())
        coded = bool(matches(text, r"^\s*(0[0-9]|\+[0-9 ]{8,}$)").any())
        text = pc.replace_substring_regex(text, "[^0-9.,]+$", "")
    places = np.zeros(1, np.int32)
    if marked:
        at = unwrap(pc.find_substring(text, mark), np.int32)
        places = np.where(at < 0, 0, lengths(text) - at - 1)
    low, high = float(values.min()), float(values.max())
    return Numbers(low, high, int(places.min()), int(places.max()), _digits(text), floating, coded, marked, currency)


def _has_leading_zero(text: pa.Array) -> bool:
    data, offsets = text_bytes(text)
    zeros = np.flatnonzero(data.take(offsets[:-1]) == ord("0"))
    longer = zeros[offsets[zeros + 1] - offsets[zeros] > 1]
    return bool((data.take(offsets[longer] + 1) >= ord("0")).any())


def _digits(text: pa.Array) -> int:
    long = text.filter(pa.array(lengths(text) > _PRINTED_DOUBLE_DIGITS + 1))
    if not len(long):
        return 0
    return int(lengths(pc.ascii_trim(pc.replace_substring_regex(long, "[^0-9]", ""), "0")).max())
