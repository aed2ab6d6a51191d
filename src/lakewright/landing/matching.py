"""Which of a file's names stand for which declared ones."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from lakewright.contract import Column
from lakewright.contract.names import loose
from lakewright.contract.types import DataType, Scalar

_loose = lru_cache(maxsize=1 << 16)(loose)

EXACT, LOOSE = 0, 1


class Matcher:
    """Matches exactly, or else ignoring case, spaces and punctuation."""

    def __init__(self, fields: Iterable[tuple[str, DataType, tuple[str, ...]]]) -> None:
        self.exact: dict[str, str] = {}
        self.loose: dict[str, set[str]] = {}
        for name, type_, aliases in fields:
            for spelling in (name, *aliases):
                self.exact[spelling] = name
                for suffix in ("",) if isinstance(type_, Scalar) else ("", "json"):
                    self.loose.setdefault(_loose(spelling) + suffix, set()).add(name)

    @classmethod
    def of(cls, columns: Mapping[str, Column]) -> "Matcher":
        return cls((name, column.type, column.aliases) for name, column in columns.items())

    def match(self, found: str) -> tuple[str, int] | None:
        """The declared name and how closely it matched. A name that fits two declared ones loosely fits neither."""
        if found in self.exact:
            return self.exact[found], EXACT
        names = self.loose.get(_loose(found), ())
        return (next(iter(names)), LOOSE) if len(names) == 1 else None
