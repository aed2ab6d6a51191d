"""Work that splits itself over a thread pool at any depth.

A task that no thread has started when its result is wanted runs on the thread that wants it. So nothing waits for
a free thread, and a busy pool costs nothing.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, wait
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Crew:
    pool: Executor
    workers: int
    stopped: threading.Event = field(default_factory=threading.Event)

    def check(self) -> None:
        if self.stopped.is_set():
            raise CancelledError

    def run(self, task: Callable[[], Result]) -> Result:
        """Run a task on the pool. When this returns or raises, Ctrl-C included, no part of the task is running."""
        future = self.pool.submit(task)
        try:
            return future.result()
        except BaseException:
            self.stopped.set()
            wait([future])
            raise

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], width: int, when_idle: Callable[[], object] = tuple
    ) -> list[Result]:
        """The results in order, from at most `width` threads. The first failure stops the whole crew.

        Each of those threads calls `when_idle` once no item is left for it.
        """
        numbers = iter(range(len(items)))
        results: dict[int, Result] = {}
        failures: list[BaseException] = []

        def lane() -> None:
            try:
                for number in numbers:
                    self.check()
                    results[number] = work(items[number])
                when_idle()
            except BaseException as failure:
                failures.append(failure)
                self.stopped.set()

        helpers = [_Fork(self.pool, lane) for _ in range(min(width, self.workers, len(items)) - 1)]
        lane()
        for helper in helpers:
            helper.abandon()
        if failures:
            raise min(failures, key=lambda failure: isinstance(failure, CancelledError))
        return [results.pop(number) for number in range(len(items))]

    def ahead(self, items: Iterator[Item]) -> Generator[Item, None, None]:
        """The items, each made by a free thread while the one before is in use. Close it when done."""
        item = next(items, None)
        while item is not None:
            self.check()
            fork = _Fork(self.pool, lambda: next(items, None))
            try:
                yield item
                item = fork.result()
            finally:
                fork.abandon()


class _Fork(Generic[Result]):
    def __init__(self, pool: Executor, task: Callable[[], Result]) -> None:
        # The pool's queue keeps a cancelled task for a while, so the task is handed over in a box that can be emptied.
        box = self._box = [task]
        self._future = pool.submit(lambda: box.pop()())

    def result(self) -> Result:
        return self._box.pop()() if self._future.cancel() else self._future.result()

    def abandon(self) -> None:
        if not self._future.cancel():
            with contextlib.suppress(CancelledError):
                self._future.exception()
        self._box.clear()
