"""What every operation returns."""

from typing import Protocol


class Report(Protocol):
    """A frozen dataclass, so that `--json` and Dagster show the same fields as the Python API."""

    @property
    def table(self) -> str: ...

    @property
    def needs_attention(self) -> bool:
        """Whether the operation finished, but left something for a person."""

    def lines(self) -> list[str]:
        """For a person: a summary, then details. They hold users' text as it is."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(items: list[str], most: int = 20) -> list[str]:
    """The first few lines of a long list; `--json` has them all."""
    return items if len(items) <= most else [*items[:most], f"... and {len(items) - most:,} more; see --json"]
