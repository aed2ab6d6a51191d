"""An engine runs sources, and writes their rows as a table's sorted, audited files."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import pyarrow as pa

from lakewright.layout.model import DataFile, Layout

Outcome = TypeVar("Outcome")
Outcome_co = TypeVar("Outcome_co", covariant=True)
Result = TypeVar("Result")

Judge = Callable[[list[Outcome]], Collection[int]]
"""Given every source's outcome, the numbers of the sources whose rows must not be written."""


class Sink(Protocol):
    """Where one source puts its rows."""

    def add(self, rows: pa.Table) -> None:
        """Safe to call from the tasks of `run_all`."""

    def reset(self) -> None:
        """Forget the rows added so far."""

    def run_all(self, tasks: Iterable[Callable[[], Result]]) -> Generator[Result, None, None]:
        """The tasks' results in order. They run a few at a time, on whichever cores are free."""


class Source(Protocol[Outcome_co]):
    """Rows from one place: a landing file, a file's rejects, a data file. Pickles, and may be run again."""

    @property
    def size(self) -> int:
        """Roughly its bytes, for progress and scheduling."""

    def run(self, sink: Sink) -> Outcome_co: ...


@dataclass(frozen=True)
class Staged(Generic[Outcome]):
    """Files that are written and audited, and not yet part of the table."""

    files: list[DataFile]
    outcomes: list[Outcome]
    """One for each source, in order."""


class Engine(Protocol):
    @property
    def memory_limit(self) -> int:
        """Bytes that this process may use."""

    @property
    def step_bytes(self) -> int:
        """How much of a backlog goes into one commit."""

    @property
    def progress(self) -> Progress: ...

    def stage(
        self, sources: Sequence[Source[Outcome]], layout: Layout, judge: Judge[Outcome] | None = None
    ) -> Staged[Outcome]:
        """Run the sources, ask the judge, then partition, sort, write and audit. A failure leaves no data file."""


class Progress(Protocol):
    """Hears how far long work has come. Called from any thread."""

    def start(self, task: str, total: int) -> None: ...

    def advance(self, amount: int) -> None: ...

    def note(self, text: str) -> None:
        """A line for the log, such as a finished step of a backfill."""


class Silent:
    def start(self, task: str, total: int) -> None:
        pass

    def advance(self, amount: int) -> None:
        pass

    def note(self, text: str) -> None:
        pass
