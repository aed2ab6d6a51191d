"""File statistics on their way into and out of a table's metadata."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from lakewright.contract import SOURCE_FILE
from lakewright.layout.model import ColumnStats, FieldPath

_LONGEST_BOUND = 64
_SURROGATES = range(0xD800, 0xE000)


class LazyStats(Mapping[FieldPath, ColumnStats]):
    """One file's statistics, decoded a column at a time: most callers want one column of many files."""

    def __init__(self, paths: Collection[FieldPath], decode: Callable[[FieldPath], ColumnStats]) -> None:
        self._paths = paths
        self._decode = decode

    def __getitem__(self, path: FieldPath) -> ColumnStats:
        if path not in self._paths:
            raise KeyError(path)
        return self._decode(path)

    def __iter__(self) -> Iterator[FieldPath]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)


def safe_bounds(path: FieldPath, stats: ColumnStats) -> tuple[Any, Any]:
    """Bounds that are short, and by which no reader skips a matching row."""
    lower, upper = stats.lower, stats.upper
    if lower is None or upper is None:
        return None, None
    if isinstance(lower, float):
        # Engines disagree on where NaN sorts and on whether -0.0 is below 0.0.
        if stats.nans != 0 or math.isinf(lower) or math.isinf(upper):
            return None, None
        return lower or -0.0, upper or 0.0
    if isinstance(lower, str | bytes) and path != (SOURCE_FILE,):
        above = _short_upper(upper) if len(upper) > _LONGEST_BOUND else upper
        return (None, None) if above is None else (lower[:_LONGEST_BOUND], above)
    return lower, upper


def _short_upper(value: str | bytes) -> str | bytes | None:
    """A short value above everything that starts as this one does."""
    if isinstance(value, bytes):
        start = value[:_LONGEST_BOUND].rstrip(b"\xff")
        return start[:-1] + bytes([start[-1] + 1]) if start else None
    if not (text := value[:_LONGEST_BOUND].rstrip(chr(sys.maxunicode))):
        return None
    following = ord(text[-1]) + 1
    return text[:-1] + chr(_SURROGATES.stop if following in _SURROGATES else following)
