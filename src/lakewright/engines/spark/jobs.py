"""The Spark jobs of one `stage`: read and keep, then route, shuffle and write."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from py4j.protocol import Py4JError  # type: ignore[import-untyped]
from pyspark import RDD, AccumulatorParam, TaskContext
from pyspark.serializers import NoOpSerializer
from pyspark.storagelevel import StorageLevel

from lakewright.contract import Settings
from lakewright.engines.protocol import Progress, Source
from lakewright.engines.spark import reading, writing
from lakewright.engines.spark.actions import perform
from lakewright.engines.spark.failures import carried
from lakewright.engines.spark.reading import Receipt, Report
from lakewright.engines.spark.routes import plan_routes
from lakewright.errors import StorageError
from lakewright.layout.model import DataFile, Layout
from lakewright.layout.names import new_batch
from lakewright.layout.runs import spans

_COST_PER_SOURCE = 256 << 10
_MIN_TASK_BYTES = 8 << 20


@dataclass(frozen=True)
class _Wave:
    """Sources that have run, and their rows on the executors' disks."""

    rows: RDD[Any]
    reports: list[Report]


class Jobs(contextlib.ExitStack):
    def __init__(self, context: Any, settings: Settings, layout: Layout, progress: Progress, task_bytes: int) -> None:
        super().__init__()
        self._context, self._layout, self._progress, self._task_bytes = context, layout, progress, task_bytes
        self._memory_limit, self._cores = int(settings.memory_limit), context.defaultParallelism
        # Tasks learn no secret but those that they need.
        self._redact = Settings(settings.landing, settings.lake, settings.storage_options).redact
        self._perform = functools.partial(perform, context, settings)
        self._waves: list[_Wave] = []
        self._latest: dict[int, tuple[_Wave, Receipt]] = {}

    def ask(self, sources: Sequence[Source[Any]]) -> list[Any]:
        """The outcomes of sources that give no rows, each from a task of its own."""
        layout = self._layout

        def outcomes(task: int, own: Iterable[Source[Any]]) -> Iterator[Any]:
            items = reading.read(task, list(enumerate(own)), layout, lambda _: None)
            return (item.outcome for item in items if isinstance(item, Receipt))

        if not sources:
            return []
        return list(self._perform(self._map(self._context.parallelize(sources, len(sources)), outcomes).collect))

    def run(self, sources: Mapping[int, Source[Any]]) -> dict[int, Any]:
        """The outcomes by number. A source's rows take the place of those that an earlier one of its number gave."""
        if not sources:
            return {}
        layout, numbered = self._layout, list(sources.items())
        sizes = [source.size + _COST_PER_SOURCE for source in sources.values()]
        share = min(self._task_bytes, max(_MIN_TASK_BYTES, sum(sizes) // (2 * self._cores)))
        tasks = [numbered[span] for span in spans(sizes, share)]
        # An accumulator brings the reports to the driver with no second pass over the rows.
        mail = self._context.accumulator({}, _Mail(self._progress))

        def read(task: int, own: Iterable[list[tuple[int, Source[Any]]]]) -> Iterator[bytes | Receipt]:
            (mine,) = own
            return reading.read(task, mine, layout, lambda report: mail.add({task: report}))

        rows = self._map(self._context.parallelize(tasks, len(tasks)), read).persist(StorageLevel.DISK_ONLY)
        self.callback(_release, rows)
        self._perform(rows._jrdd.count)
        if len(mail.value) != len(tasks):
            raise StorageError("Spark lost the report of a task, so nothing of this step was committed. Run again.")
        self._waves.append(wave := _Wave(rows, [mail.value[task] for task in range(len(tasks))]))
        receipts = [receipt for report in wave.reports for receipt in report.receipts]
        self._latest |= {receipt.source: (wave, receipt) for receipt in receipts}
        return {receipt.source: receipt.outcome for receipt in receipts}

    def write(self, discarded: Collection[int]) -> list[DataFile]:
        kept = [each for number, each in self._latest.items() if number not in discarded and each[1].blocks]
        if not kept:
            return []
        layout, memory_limit, batch = self._layout, self._memory_limit, new_batch(self._layout)
        waves = [(wave, {r.source: r for its, r in kept if its is wave}) for wave in self._waves]
        waves = [(wave, judged) for wave, judged in waves if judged]
        routes = plan_routes(layout, [report for wave, _ in waves for report in wave.reports], self._cores)

        def routed(wave: _Wave, judged: Mapping[int, Receipt]) -> Any:
            def route(_: int, items: Iterable[bytes | Receipt]) -> Iterator[bytes]:
                for task, block in routes.route(items, judged):
                    yield from (task.to_bytes(8), block)

            pairs = self._map(wave.rows, route)
            pairs._bypass_serializer = True
            return self._context._jvm.PairwiseRDD(pairs._jrdd.rdd()).asJavaPairRDD()

        def write(task: int, blocks: Iterable[bytes]) -> list[DataFile]:
            return writing.write(layout, batch, memory_limit, task, TaskContext._getOrCreate().taskAttemptId(), blocks)

        try:
            shuffled = self._shuffle([routed(wave, judged) for wave, judged in waves], routes.count)
            files: list[DataFile] = self._perform(self._map(shuffled, write).collect)
        except BaseException:
            writing.delete_batch(layout, batch)
            raise
        return files

    def _shuffle(self, pairs: Sequence[Any], count: int) -> RDD[bytes]:
        """What `RDD.partitionBy` does, without its buffer of up to a thousand blocks."""
        jvm, (joined, *others) = self._context._jvm, pairs
        for other in others:
            joined = joined.union(other)
        shuffled = joined.partitionBy(jvm.org.apache.spark.HashPartitioner(count))
        # Spark would keep the shuffle's files until the driver's next garbage collection.
        self.callback(_clean, shuffled)
        return RDD(jvm.PythonRDD.valueOfPair(shuffled), self._context, NoOpSerializer())

    def _map(self, items: RDD[Any], work: Callable[[int, Iterable[Any]], Iterable[Any]]) -> Any:
        redact = self._redact

        def task(number: int, own: Iterable[Any]) -> Iterator[Any]:
            with carried(redact):
                yield from work(number, own)

        return items.mapPartitionsWithIndex(task)


class _Mail(AccumulatorParam[dict[int, Report]]):
    """The first report of each task. Only the driver's copy tells `progress`."""

    def __init__(self, progress: Progress | None = None) -> None:
        self.progress = progress

    def __reduce__(self) -> tuple[type[_Mail], tuple[()]]:
        return _Mail, ()

    def zero(self, value: dict[int, Report]) -> dict[int, Report]:
        return {}

    def addInPlace(self, value1: dict[int, Report], value2: dict[int, Report]) -> dict[int, Report]:
        for task in value2.keys() - value1.keys():
            value1[task] = value2[task]
            if self.progress:
                self.progress.advance(value2[task].size)
        return value1


def _release(rows: RDD[Any]) -> None:
    with contextlib.suppress(Py4JError, OSError):
        rows.unpersist()


def _clean(shuffled: Any) -> None:
    with contextlib.suppress(Py4JError, OSError):
        shuffled.rdd().cleanShuffleDependencies(False)
