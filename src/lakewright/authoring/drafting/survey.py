"""Read the files whole, with the readers of a load, and gather what they hold."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa

from lakewright.authoring.drafting import shape
from lakewright.authoring.drafting.csv_layout import CsvLayout, count_footer, find_layout
from lakewright.authoring.drafting.envelope import find_records
from lakewright.authoring.drafting.leaf import STRING
from lakewright.contract import Column, Source
from lakewright.contract.model import FileFormat
from lakewright.errors import HeldError
from lakewright.landing.formats import EXTENSIONS, open_document
from lakewright.landing.stream import HashedFile, to_utf8, unpack
from lakewright.landing.values import Batch

_MAGIC: dict[bytes, FileFormat] = {b"PAR1": "parquet", b"ORC": "orc", b"Obj\x01": "avro", b"{": "json", b"[": "json"}
_HEAD_BYTES = 1 << 18
_ENOUGH_TO_JUDGE_KEYS = 5000
_PARSED_AHEAD = 2


@dataclass
class Sample:
    """One file, and what reading it found."""

    file: Path
    most_blocks: int | None = None
    """How much of it to read; None is all."""
    layout: CsvLayout | None = None
    footer: int = 0
    records: int = 0
    broken: int = 0
    first_broken: str = ""
    quote_trouble: bool = False


@dataclass
class Survey:
    source: Source
    root: shape.Node
    samples: list[Sample] = field(default_factory=list)


class UnreadableError(HeldError):
    def __init__(self, file: Path, error: Exception) -> None:
        super().__init__(f"{file}: {error}")
        self.undecodable = isinstance(error.__context__, UnicodeError)
        self.runaway_quote = "source.quote" in str(error)


@contextlib.contextmanager
def opened(file: Path) -> Iterator[HashedFile]:
    try:
        with pa.OSFile(bytes(file)) as native:
            yield HashedFile(native, native.size())
    except (HeldError, OSError) as error:
        raise UnreadableError(file, error) from None


def find_format(file: Path) -> tuple[FileFormat | None, bool]:
    """The file's format, None if it is blank, and whether its extension says so."""
    with opened(file) as hashed:
        name, blocks = unpack(hashed, file.name)
        head = next(blocks, b"").removeprefix(b"\xef\xbb\xbf").lstrip()
        if not head:
            return None, True
        named = EXTENSIONS.get(PurePosixPath(name).suffix.lower())
        by_content = next((kind for magic, kind in _MAGIC.items() if head.startswith(magic)), None)
        if named is None and by_content is None and b"\0\0" in head[:1000]:
            raise HeldError("this is not CSV, JSON, Avro, ORC or Parquet. Have a spreadsheet saved as CSV.")
        return named or by_content or "csv", named is not None  # type: ignore[return-value]


def read_head(file: Path, source: Source) -> bytes:
    with opened(file) as hashed:
        return next(to_utf8(unpack(hashed, file.name)[1], source.encoding), b"")


def survey(samples: Sequence[Sample], source: Source) -> Survey:
    """Try the usual encoding and quoting first, and others only where the files do not fit them."""
    if source.format in ("csv", "json") and not source.encoding:
        head = read_head(samples[0].file, dataclasses.replace(source, encoding="latin-1"))[:200]
        if head.count(0) > len(head) // 4:
            source = dataclasses.replace(source, encoding="utf-16-le" if head[0] else "utf-16-be")
    for encoding in [source.encoding] if source.encoding else [None, "cp1252", "latin-1"]:
        try:
            return _best_quoting(samples, dataclasses.replace(source, encoding=encoding))
        except UnreadableError as error:
            if not error.undecodable or source.encoding:
                raise
    raise AssertionError("latin-1 decodes any byte")


def _best_quoting(samples: Sequence[Sample], source: Source) -> Survey:
    usual: Survey | UnreadableError
    try:
        usual = _until_maps_are_known(samples, source)
        if not any(sample.quote_trouble for sample in usual.samples):
            return usual
    except UnreadableError as error:
        if not error.runaway_quote:
            raise
        usual = error
    for other in (dataclasses.replace(source, escape="\\"), dataclasses.replace(source, quote="")):
        with contextlib.suppress(UnreadableError):
            found = _until_maps_are_known(samples, other)
            if not any(sample.broken for sample in found.samples):
                return found
    if isinstance(usual, UnreadableError):
        raise usual
    return usual


def _until_maps_are_known(samples: Sequence[Sample], source: Source) -> Survey:
    if source.format == "json" and source.records is None:
        source = dataclasses.replace(source, records=find_records(read_head(samples[0].file, source)))
    source, maps = dataclasses.replace(source, records=source.records or None), set[shape.Path]()
    with ThreadPoolExecutor(_PARSED_AHEAD) as pool:
        while True:
            known, found = len(maps), Survey(source, shape.Node((), maps, typed=source.format not in ("csv", "json")))
            with contextlib.closing(_read(samples, found, pool)) as steps:
                for judged in steps:
                    if judged:
                        found.root.mark_maps()
                    if len(maps) > known:
                        break
            found.root.mark_maps()
            if len(maps) == known:
                return found


def _read(samples: Sequence[Sample], found: Survey, pool: ThreadPoolExecutor) -> Generator[bool, None, None]:
    """After each batch, says whether it is the one with which enough has been seen to judge the keys."""
    total = 0
    for sample in map(dataclasses.replace, samples):
        found.samples.append(sample)
        file = sample.file
        source, columns = _reading_of(sample, found)
        with opened(file) as hashed, open_document(hashed, file.name, source, columns, set()) as document:
            batches = _parsed(itertools.islice(document.blocks, sample.most_blocks), pool)
            for batch in _without_footer(batches, sample) if sample.layout else batches:
                _observe(batch, sample, found.root)
                total += len(batch.records)
                yield total - len(batch.records) < _ENOUGH_TO_JUDGE_KEYS <= total


def _reading_of(sample: Sample, found: Survey) -> tuple[Source, Mapping[str, Column]]:
    """A source and columns under which the reader gives every cell as text."""
    if found.source.format != "csv":
        return found.source, {}
    head = read_head(sample.file, found.source)[:_HEAD_BYTES].decode(errors="ignore")
    layout = found.samples[-2].layout if len(found.samples) > 1 else None
    if not (layout and layout.names and layout.start and head.startswith(layout.start)):
        layout = find_layout(head, found.source)
    sample.layout = layout
    names = layout.names or [f"column_{number}" for number in range(1, layout.width + 1)]
    skip_rows, header = layout.lines_above, layout.names is not None
    if len(set(layout.used_names)) < len(layout.used_names):
        # A load cannot tell two columns of one name apart, except by position.
        names = [
            f"{name or 'column'}_{at + 1}" if name in names[:at] or not name else name for at, name in enumerate(names)
        ]
        skip_rows, header = skip_rows + 1 + "".join(names).count("\n"), False
        sample.layout = dataclasses.replace(layout, lines_above=skip_rows, names=None)
    source = dataclasses.replace(found.source, delimiter=layout.delimiter, skip_rows=skip_rows, header=header)
    return source, dict.fromkeys(layout.used_names if header else names, Column(STRING))


def _parsed(blocks: Iterator[Callable[[], Batch]], pool: ThreadPoolExecutor) -> Iterator[Batch]:
    pending: deque[Future[Batch]] = deque()
    for block in blocks:
        pending.append(pool.submit(block))
        if len(pending) > _PARSED_AHEAD:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _without_footer(batches: Iterator[Batch], sample: Sample) -> Iterator[Batch]:
    last: deque[Batch] = deque()
    for batch in batches:
        last.append(batch)
        if len(last) > 2:
            yield last.popleft()
    ending = list(last)[-1:] if last and len(last[-1].records) > 100 else list(last)
    if not (footer := count_footer(ending)):
        yield from last
        return
    lines = np.concatenate([each for batch in ending for each in (batch.lines(), *(b.lines for b in batch.broken))])
    sample.footer, first = footer, np.sort(lines)[-footer]
    for batch in last:
        broken = [each._replace(lines=each.lines[each.lines < first]) for each in batch.broken]
        records = batch.records.take(np.flatnonzero(batch.lines() < first))
        yield dataclasses.replace(batch, records=records, broken=[each for each in broken if len(each.lines)])


def _observe(batch: Batch, sample: Sample, root: shape.Node) -> None:
    found, members = batch.records.members()
    repeats = root.repeats
    root.observe_members(members)
    faults: list[tuple[int, Callable[[], str]]] = [
        (len(each.lines), lambda each=each: f"line {each.lines[0]} {each.cause}")  # type: ignore[misc]
        for each in batch.broken
    ]
    faults += [
        (int((~found.present).sum()), lambda: f"line {batch.lines()[found.present.argmin()]} is not a JSON object"),
        (root.repeats - repeats, lambda: "a record has one key twice"),
    ]
    for count, describe in faults:
        if count:
            sample.broken, sample.first_broken = sample.broken + count, sample.first_broken or describe()
    sample.records += len(batch.records)
    sample.quote_trouble |= any("closing quote" in each.cause for each in batch.broken)
