"""The engine for one machine: threads, since Arrow and numpy work outside the interpreter's lock."""

from __future__ import annotations

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from lakewright.engines.bundles import bundle, read_together
from lakewright.engines.protocol import Judge, Outcome, Progress, Result, Silent, Source, Staged
from lakewright.errors import HeldError
from lakewright.layout.arrange import Arranger
from lakewright.layout.model import Layout

_MEMORY_PER_WORKER = 256 << 20
_PLACE = ContextVar("place", default=0)
"""The number of the running task within its source, by which a table without an order keeps that of its files."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class LocalEngine:
    memory_limit: int = 1 << 30
    progress: Progress = field(default_factory=Silent)
    step_bytes: int = 1 << 30
    """About as much text as fits the default memory limit once it is typed, so that few rows wait on disk."""

    def stage(
        self, sources: Sequence[Source[Outcome]], layout: Layout, judge: Judge[Outcome] | None = None
    ) -> Staged[Outcome]:
        workers = min(usable_cores(), max(1, self.memory_limit // _MEMORY_PER_WORKER))
        with Arranger(layout, self.memory_limit, workers) as arranger, _Workers(workers) as team:

            def run(tags: range) -> list[Outcome]:
                done = _read_bundle(sources, tags, arranger) if len(tags) > 1 else {}
                found = [done[tag] if tag in done else sources[tag].run(_Sink(arranger, tag, team)) for tag in tags]
                self.progress.advance(sum(sources[tag].size for tag in tags))
                return found

            self.progress.start("reading", sum(source.size for source in sources))
            outcomes = [outcome for found in team.lead(run, list(bundle(sources))) for outcome in found]
            for tag in judge(outcomes) if judge else ():
                arranger.discard(tag)
            self.progress.start("writing", 0)
            return Staged(arranger.write(team.pool), outcomes)


def _read_bundle(sources: Sequence[Any], tags: range, arranger: Arranger) -> dict[int, Any]:
    """The outcomes of the sources that could be read together."""
    shares = read_together([sources[tag] for tag in tags])
    readings = {tags[number]: reading for number, reading in shares.readings.items()} if shares else {}
    try:
        if shares and readings:
            arranger.add_shared(shares.rows, {tag: reading.rows for tag, reading in readings.items()})
    except HeldError:
        return {}
    return readings


class _Workers:
    """A fixed number of threads. Each takes sources until none is left, then helps with the others' blocks."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.pool = ThreadPoolExecutor(workers, "lakewright")
        self.idle = threading.Semaphore(0)
        self.stopped = False

    def __enter__(self) -> _Workers:
        return self

    def __exit__(self, *_: object) -> None:
        self.stopped = True
        self.pool.shutdown(cancel_futures=True)

    def lead(self, run: Callable[[range], Result], bundles: Sequence[range]) -> list[Result]:
        numbers, results = iter(range(len(bundles))), {}

        def work() -> None:
            try:
                for number in numbers:
                    if not self.stopped:
                        results[number] = run(bundles[number])
            except CancelledError:
                pass
            except BaseException:
                self.stopped = True
                raise
            self.idle.release()

        for future in [self.pool.submit(work) for _ in range(self.workers)]:
            future.result()
        return [results[number] for number in range(len(bundles))]

    def start(self, task: Callable[[], Result]) -> Future[Result]:
        """Hand the task to an idle thread, or else do it now."""
        if self.stopped:
            raise CancelledError
        if self.idle.acquire(blocking=False):
            future = self.pool.submit(task)
            future.add_done_callback(lambda _: self.idle.release())
        else:
            future = Future()
            future.set_result(task())
        return future


def _run_at(place: int, task: Callable[[], Result]) -> Result:
    token = _PLACE.set(place)
    try:
        return task()
    finally:
        _PLACE.reset(token)


@dataclass(frozen=True)
class _Sink:
    arranger: Arranger
    tag: int
    team: _Workers

    def add(self, rows: pa.Table) -> None:
        if self.team.stopped:
            raise CancelledError
        if rows.num_rows:
            self.arranger.add(rows, self.tag, _PLACE.get())

    def reset(self) -> None:
        self.arranger.discard(self.tag)

    def run_all(self, tasks: Iterable[Callable[[], Result]]) -> Generator[Result, None, None]:
        pending: deque[Future[Result]] = deque()
        try:
            for place, task in enumerate(tasks):
                pending.append(self.team.start(functools.partial(_run_at, place, task)))
                while pending and (pending[0].done() or len(pending) > 2 * self.team.workers):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            # No task may add rows after its source has given up or started again.
            wait(pending)
