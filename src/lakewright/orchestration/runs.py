"""What every step shares: a project that logs its progress, and the retry of only those errors that can pass."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dagster as dg

from lakewright.errors import LakewrightError
from lakewright.project import Project

if TYPE_CHECKING:
    from lakewright.operations.loads import LoadReport
    from lakewright.operations.status import StatusReport

RETRIES = 3
FIRST_RETRY_SECONDS = 10
_PROGRESS_SECONDS = 30
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class LoggedProgress:
    def __init__(self, log: dg.DagsterLogManager) -> None:
        self.log = log
        self.start("", 0)

    def start(self, task: str, total: int) -> None:
        self.task, self.total, self.done, self.told = task, total, 0, time.monotonic()

    def advance(self, amount: int) -> None:
        self.done += amount
        if time.monotonic() - self.told > _PROGRESS_SECONDS:
            self.told = time.monotonic()
            self.note(f"{self.task}: {self.done / max(self.total, self.done, 1):.0%}")

    def note(self, text: str) -> None:
        self.log.info(printable(text))


def printable(text: str) -> str:
    """Dagster's log also goes to a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def logging_project(root: Path, log: dg.DagsterLogManager) -> Project:
    return Project(root, progress=LoggedProgress(log))


def failure(error: LakewrightError, retry_number: int) -> dg.RetryRequested | dg.Failure:
    if error.retryable and retry_number < RETRIES:
        return dg.RetryRequested(RETRIES, FIRST_RETRY_SECONDS * 3**retry_number)
    return dg.Failure(printable(str(error)), {"kind": type(error).__name__}, allow_retries=False)


@contextlib.contextmanager
def failing_as_step(retry_number: int) -> Iterator[None]:
    try:
        yield
    except LakewrightError as error:
        raise failure(error, retry_number) from error


def figures(load: LoadReport, status: StatusReport) -> dict[str, Any]:
    """The metadata of a materialization."""
    return {
        "dagster/row_count": status.rows,
        "table version": status.version,
        "table bytes": status.bytes,
        "open rejects": status.open_rejects,
        "held files": len({*load.held, *status.held}),
        "run: files loaded": len(load.loaded),
        "run: rows loaded": load.rows,
        "run: rows rejected": load.rejected,
        "run: bytes written": load.bytes_written,
    }
