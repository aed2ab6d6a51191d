"""Sources and the writer in Spark tasks. Outcomes, sampled keys and file statistics are all that the driver sees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from lakewright.contract import Settings
from lakewright.engines.local import usable_cores
from lakewright.engines.parts import run_in_parts
from lakewright.engines.protocol import Judge, Outcome, Progress, Silent, Source, Staged
from lakewright.layout.model import Layout
from lakewright.spark_session import open_context, running_context

_STEP_BYTES_PER_CORE = 1 << 30


@dataclass(frozen=True)
class SparkEngine:
    settings: Settings
    progress: Progress = field(default_factory=Silent)
    session: Any = None
    task_bytes: int = 128 << 20
    """About how much input one task reads. A text file of twice that is read in parts."""

    @property
    def memory_limit(self) -> int:
        """For the driver, and for each task."""
        return self.settings.memory_limit

    @property
    def step_bytes(self) -> int:
        if context := running_context():
            return _STEP_BYTES_PER_CORE * int(context.defaultParallelism)
        return _STEP_BYTES_PER_CORE * int(self.settings.spark.get("spark.default.parallelism", usable_cores()))

    def stage(
        self, sources: Sequence[Source[Outcome]], layout: Layout, judge: Judge[Outcome] | None = None
    ) -> Staged[Outcome]:
        if not sources:
            return Staged([], [])
        context = open_context(self.settings, self.session)
        from lakewright.engines.spark.jobs import Jobs

        with Jobs(context, self.settings, layout, self.progress, self.task_bytes) as jobs:
            self.progress.start("reading", sum(source.size for source in sources))
            outcomes, numbers = run_in_parts(jobs, sources, self.task_bytes)
            discarded = {number for source in (judge(outcomes) if judge else ()) for number in numbers[source]}
            self.progress.start("writing", 0)
            return Staged(jobs.write(discarded), outcomes)
