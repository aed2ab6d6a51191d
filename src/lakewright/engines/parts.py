"""A large CSV or JSON Lines file, read by many tasks with the result that one would have had.

One task scans the file for its hash and for the blocks that a single reader would parse. Each part conforms some of
those blocks. A last task takes the parts' tallies, in order, through the delivery's own accounting.
"""

from __future__ import annotations

import codecs
import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, NamedTuple, Protocol

import pyarrow as pa
import xxhash

from lakewright.conform.spelling import Spelling
from lakewright.engines.delivery import CHANGED, Delivery, Reading, Tally
from lakewright.engines.protocol import Outcome, Sink, Source
from lakewright.engines.side_files import SCRATCH, SideFile, read_side_file
from lakewright.errors import HeldError
from lakewright.landing.stream import CODECS
from lakewright.landing.values import Batch, Document, RecordText
from lakewright.layout.runs import spans

_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


class Runner(Protocol):
    def ask(self, sources: Sequence[Source[Any]]) -> list[Any]:
        """The outcomes of sources that give no rows."""

    def run(self, sources: Mapping[int, Source[Any]]) -> dict[int, Any]:
        """The outcomes by number. A source's rows take the place of those that an earlier one of its number gave."""


def run_in_parts(
    runner: Runner, sources: Sequence[Source[Outcome]], part_bytes: int
) -> tuple[list[Outcome], list[range]]:
    """Each source's outcome, and the numbers under which the runner has its rows."""
    anything: Sequence[object] = sources
    large = {at: each for at, each in enumerate(anything) if isinstance(each, Delivery) and each.size >= 2 * part_bytes}
    scans = [_Scan(each) for each in large.values()]
    outlines = {at: outline for at, outline in zip(large, runner.ask(scans), strict=True) if outline}
    parts = {at: _parts(large[at], outline, part_bytes) for at, outline in outlines.items()}
    groups: list[Sequence[Source[Any]]] = [parts.get(at, [source]) for at, source in enumerate(sources)]
    numbers = [range(*edges) for edges in itertools.pairwise(itertools.accumulate(map(len, groups), initial=0))]
    results = runner.run(dict(enumerate(itertools.chain.from_iterable(groups))))
    scratch = [(large[at], results[number]) for at in parts for number in numbers[at]]
    try:
        answers = {at: _corrected([results[number] for number in numbers[at]]) for at in parts}
        again = {
            number: dataclasses.replace(part, answers=answers[at])
            for at in parts
            for number, part in zip(numbers[at], parts[at], strict=True)
            if answers[at]
        }
        results |= runner.run(again)
        scratch += [(part.delivery, results[number]) for number, part in again.items()]
        wholes = [
            _Whole(**vars(large[at]), outline=outlines[at], parts=[results[number] for number in numbers[at]])
            for at in parts
        ]
        readings = dict(zip(parts, runner.ask(wholes), strict=True))
    finally:
        for delivery, result in scratch:
            for path in filter(None, result.side_files):
                delivery.layout.folder.delete(path)
    return [readings.get(at, results[own.start]) for at, own in enumerate(numbers)], numbers


class _Extent(NamedTuple):
    start: int
    size: int
    line: int
    hash: int


@dataclass(frozen=True)
class _Outline:
    hash: str
    context: dict[str, Any]
    lacking: tuple[str, ...]
    extents: list[_Extent]


@dataclass(frozen=True)
class _Scan:
    """Its outcome is None for a file that must be read whole. That also finds the right reason to hold one."""

    delivery: Delivery

    @property
    def size(self) -> int:
        return self.delivery.size

    def run(self, sink: Sink) -> _Outline | None:
        with contextlib.suppress(HeldError), self.delivery.open_file() as (file, document):
            if document.text is None or (start := self._text_start(file.file)) is None:
                return None
            start, extents = start + document.text.start, []
            for text, line in document.text.blocks:
                extents.append(_Extent(start, len(text), line, xxhash.xxh3_64_intdigest(text)))
                start += len(text)
            if any(extent.size for extent in extents):
                return _Outline(self.delivery.finish(file), document.context, document.lacking, extents)
        return None

    def _text_start(self, file: pa.NativeFile) -> int | None:
        """None unless the file's bytes are its text as they stand."""
        head, encoding = file.read_at(4, 0), self.delivery.conformer.source.encoding or "utf-8"
        if PurePosixPath(self.delivery.path).suffix.lower() in CODECS or head.startswith(_WIDE_MARKS):
            return None
        if head.startswith(codecs.BOM_UTF8):
            return len(codecs.BOM_UTF8)
        return 0 if codecs.lookup(encoding).name == "utf-8" else None


@dataclass
class _Result:
    """What came of one part."""

    spelling: Spelling = field(compare=False)
    tallies: list[Tally] = field(default_factory=list)
    """In place of a block's rejects and deletes is whether the side files have a row group for it."""
    held: str | None = None
    side_files: tuple[str | None, str | None] = field(default=(None, None), compare=False)


@dataclass(frozen=True)
class _Part:
    delivery: Delivery
    context: dict[str, Any]
    extents: list[_Extent]
    answers: dict[str, str] | None = None

    @property
    def size(self) -> int:
        return sum(extent.size for extent in self.extents)

    def run(self, sink: Sink) -> _Result:
        result, folder = _Result(Spelling(self.context.get("delimiter"), self.answers)), self.delivery.layout.folder
        with SideFile(folder, SCRATCH) as rejects, SideFile(folder, SCRATCH) as deletes:
            try:
                for rows, conformed in self._conform(sink, result.spelling):
                    rejects.write(conformed.rejects)
                    deletes.write(conformed.deletes)
                    marks = {"rejects": bool(conformed.rejects), "deletes": bool(conformed.deletes)}
                    result.tallies.append((rows, dataclasses.replace(conformed, **marks)))  # type: ignore[arg-type]
            except HeldError as error:
                result.held = str(error)
            result.side_files = rejects.keep({}), deletes.keep({})
        return result

    def _conform(self, sink: Sink, spelling: Spelling) -> Iterator[Tally]:
        with self.delivery.open_file() as (file, document):
            if document.text is None or document.context != self.context:
                raise HeldError(CHANGED)
            blocks = (functools.partial(_parse, file.file, document.text, extent) for extent in self.extents)
            yield from self.delivery.conform_blocks(sink, Document(blocks, self.context), spelling)


def _parse(file: pa.NativeFile, reader: RecordText, extent: _Extent) -> Batch:
    text = file.read_at(extent.size, extent.start) if extent.start + extent.size <= file.size() else b""
    if xxhash.xxh3_64_intdigest(text) != extent.hash:
        raise HeldError(CHANGED)
    return reader.parse(text, extent.line)


def _parts(delivery: Delivery, outline: _Outline, part_bytes: int) -> list[_Part]:
    sizes = (extent.size for extent in outline.extents)
    return [_Part(delivery, outline.context, outline.extents[span]) for span in spans(sizes, part_bytes)]


def _corrected(results: Sequence[_Result]) -> dict[str, str] | None:
    """The file's true spellings, if a part guessed otherwise."""
    spelling = Spelling()
    for result in results:
        if result.held:
            return None
        spelling.absorb(result.spelling)
    with contextlib.suppress(HeldError):
        return None if spelling.guessed_right(settled := spelling.settle()) else settled
    return None


@dataclass(frozen=True)
class _Whole(Delivery):
    """A delivery whose blocks the parts have conformed already."""

    outline: _Outline
    parts: list[_Result]

    def run(self, sink: Sink) -> Reading:
        try:
            self.attempt(sink, reading := Reading(hash=self.outline.hash), self.parts[0].spelling.answers)
        except HeldError as error:
            return Reading(held=str(error))
        return reading

    def open(self, reading: Reading) -> Any:
        return contextlib.nullcontext(Document(iter(()), self.outline.context, self.outline.lacking))

    def conform_blocks(self, sink: Sink, document: Document, spelling: Spelling) -> Generator[Tally, None, None]:
        for part in self.parts:
            with contextlib.ExitStack() as stack:
                rejects, deletes = (
                    stack.enter_context(read_side_file(self.layout.folder, path))[1] if path else iter(())
                    for path in part.side_files
                )
                for rows, marked in part.tallies:
                    stored = next(rejects) if marked.rejects else None, next(deletes) if marked.deletes else None
                    yield rows, dataclasses.replace(marked, rejects=stored[0], deletes=stored[1])
            if part.held:
                raise HeldError(part.held)
            spelling.absorb(part.spelling)
