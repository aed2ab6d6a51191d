"""Local times into UTC, by the zone rules of Python's `zoneinfo`, which also cover the far future."""

import bisect
import functools
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from lakewright.landing.vectors import Index, Mask

SECOND = 1_000_000
DAY = 86_400 * SECOND
FIRST_DAY, LAST_DAY = -719_162, 2_932_896
"""0001-01-01 and 9999-12-31, counted from 1970."""


def to_utc(local: Index, zone: str) -> tuple[Index, Mask]:
    """Microseconds in UTC, and which local times a clock change skips or repeats."""
    if zone == "UTC":
        return local, np.zeros(len(local), bool)
    days, slots = np.unique(np.clip(local // DAY, FIRST_DAY, LAST_DAY), return_inverse=True)
    rules = np.array([_day_rule(zone, day) for day in days.tolist()], np.int64).reshape(-1, 6).T * SECOND
    clock = local % DAY
    earlier, later = (
        np.where(clock < change[slots], before[slots], after[slots]) for before, after, change in (rules[:3], rules[3:])
    )
    return local - earlier, earlier != later


@functools.lru_cache(maxsize=1 << 16)
def _day_rule(zone: str, day: int) -> tuple[int, ...]:
    """For each of the two readings of a local time: the day's first and last offset, and the second it changes."""
    rule: list[int] = []
    for fold in (0, 1):

        def offset(second: int, fold: int = fold) -> int:
            time = datetime(1970, 1, 1) + timedelta(day, second)
            return int((ZoneInfo(zone).utcoffset(time.replace(fold=fold)) or timedelta()).total_seconds())

        first, last = offset(0), offset(86_399)
        change = 0 if first == last else bisect.bisect(range(86_400), False, key=lambda at: offset(at) != first)
        rule += [first, last, change]
    return tuple(rule)
