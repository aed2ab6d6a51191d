"""Trying again: a commit that lost its compare-and-swap, and work that another run has overtaken."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from typing import TypeVar

from lakewright.errors import ConflictError, MissingFileError
from lakewright.tables.protocol import Change, Snapshot, Table
from lakewright.tables.schema import accepts_files_of

ATTEMPTS = 100
_MOST_RESTARTS = 50
T = TypeVar("T")


class _Outdated(ConflictError):
    """Committing the same files again cannot help."""


def retry_conflicts(attempt: Callable[[], T]) -> T:
    """Call again after each ConflictError. Every conflict is another writer's progress, so all of them finish."""
    for number in range(1, ATTEMPTS):
        try:
            return attempt()
        except _Outdated as error:
            raise ConflictError(str(error)) from None
        except ConflictError:
            time.sleep(random.uniform(0, min(0.02 * 2**number, 1.0)))
    return attempt()


def restarting(work: Callable[[], T]) -> T:
    """Do the work again, from a fresh look at the table, whenever another run has made it pointless or wrong."""
    missed: set[str] = set()
    for _ in range(_MOST_RESTARTS):
        try:
            return work()
        except ConflictError:
            continue
        except MissingFileError as error:
            # A vacuum may have overtaken this run. A file that a fresh look needs too is lost.
            if str(error) in missed:
                raise
            missed.add(str(error))
    return work()


def commit_with_retry(table: Table, snapshot: Snapshot, plan: Callable[[Snapshot], Change | None]) -> int | None:
    """Commit what `plan` makes of the snapshot, and after a conflict what it makes of a fresh one.

    The fresh snapshot comes from `prepare` if the first one did, and otherwise from `snapshot`. Returns the new
    version, or None if `plan` found nothing left to do. Raises ConflictError, with nothing committed, if `plan` does,
    or if files written for the first snapshot no longer fit the table: the caller must then redo its work.
    """
    unused = [snapshot]

    def attempt() -> int | None:
        current = unused.pop() if unused else table.refresh(snapshot)
        if current is not snapshot and not accepts_files_of(current.layout, snapshot.layout):
            raise _Outdated("The table's schema or partition rule changed meanwhile. Run the command again.")
        try:
            change = plan(current)
        except ConflictError as error:
            raise _Outdated(str(error)) from error
        if change and change.remove and {file.path for file in change.remove} - {file.path for file in current.files}:
            raise _Outdated("Another writer replaced the same files meanwhile. Run the command again.")
        return None if change is None else table.commit(change, current)

    return retry_conflicts(attempt)
