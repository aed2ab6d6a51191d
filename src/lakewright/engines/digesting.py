"""Take the digest of the rows that a source gives."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field
from typing import Generic

import pyarrow as pa

from lakewright.engines.protocol import Outcome, Result, Sink, Source
from lakewright.layout.digest import digest
from lakewright.layout.model import Digest


@dataclass(frozen=True)
class Digested(Generic[Outcome]):
    source: Source[Outcome]
    only: Callable[[pa.Table], pa.Table] | None = None
    """Picks what to digest. With it, the rows go no further."""

    @property
    def size(self) -> int:
        return self.source.size

    def run(self, sink: Sink) -> tuple[Outcome, Digest]:
        tap = _Tap(sink, self.only)
        return self.source.run(tap), sum(tap.digests, Digest())


@dataclass(frozen=True)
class _Tap:
    sink: Sink
    only: Callable[[pa.Table], pa.Table] | None
    digests: list[Digest] = field(default_factory=list)

    def add(self, rows: pa.Table) -> None:
        self.digests.append(digest(self.only(rows) if self.only else rows))
        if self.only is None:
            self.sink.add(rows)

    def reset(self) -> None:
        self.digests.clear()
        self.sink.reset()

    def run_all(self, tasks: Iterable[Callable[[], Result]]) -> Generator[Result, None, None]:
        return self.sink.run_all(tasks)
