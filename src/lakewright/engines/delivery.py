"""Landing files, stored rejects and frames as sources: read, conform, and account for every record."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from lakewright.conform.constants import delivery_constants, path_texts
from lakewright.conform.rows import Conformed, Conformer
from lakewright.conform.spelling import Spelling
from lakewright.contract.load import MAX_COLUMNS
from lakewright.engines.protocol import Sink
from lakewright.engines.side_files import CONTEXT, REJECTS, SCRATCH, SideFile, mark_of, read_rejects
from lakewright.errors import HeldError
from lakewright.landing.binary import typed_batch
from lakewright.landing.formats import open_document, reread
from lakewright.landing.stream import HashedFile
from lakewright.landing.values import Batch, Document
from lakewright.layout.align import align
from lakewright.layout.model import Layout
from lakewright.storage import Folder, StoredFile

_FRAME_ROWS = 1 << 16
CHANGED = (
    "the file changed while it was read; the next run tries again. "
    "To wait for whole files, set `source.ready_marker` or `source.min_age`."
)

Tally = tuple[int, Conformed]
"""How many rows a block gave, and all else that came of it."""


@dataclass
class Reading:
    """What became of one source's records."""

    held: str | None = None
    """Why none of them may be loaded."""
    hash: str = ""
    rows: int = 0
    """Accepted, deletes included."""
    deleted: int = 0
    rejected: int = 0
    first_reject: str = ""
    rejects: str | None = field(default=None, compare=False)
    deletes: str | None = field(default=None, compare=False)
    """Paths of side files. Each reading of the same records gives them new names."""
    blank: bool = False
    brought: set[str] = field(default_factory=set)
    missing: tuple[str, ...] = ()
    unknown: dict[str, None] = field(default_factory=dict)
    undeclared: tuple[str, ...] = ()
    """As the ledger's `Entry.undeclared`."""

    @property
    def side_files(self) -> list[str]:
        return [path for path in (self.rejects, self.deletes) if path]


@dataclass(frozen=True)
class Intake:
    """The part that all three sources share."""

    conformer: Conformer
    layout: Layout
    name: str
    """The rows' `_source_file`."""
    path: str
    loaded_at: datetime
    keep_side_files: bool = field(default=True, kw_only=True)

    def run(self, sink: Sink) -> Reading:
        reading = Reading()
        try:
            # A block that had to guess how numbers or dates are spelled may have guessed wrong: then once more.
            if (answers := self.attempt(sink, reading, None)) is not None:
                sink.reset()
                self.attempt(sink, reading := Reading(), answers)
        except HeldError as error:
            sink.reset()
            return Reading(held=str(error))
        return reading

    def open(self, reading: Reading) -> contextlib.AbstractContextManager[Document]:
        raise NotImplementedError

    def check(self, reading: Reading, document: Document, finished: bool) -> None:
        """Raise HeldError if what has been read so far holds the source."""

    def attempt(self, sink: Sink, reading: Reading, answers: dict[str, str] | None) -> dict[str, str] | None:
        """Read everything. Returns the file's true spellings if it must be read again with them."""
        folder = self.layout.folder if self.keep_side_files else None
        rejects, deletes = SideFile(folder, REJECTS, mark_of(self.name)), SideFile(folder, SCRATCH)
        with rejects, deletes, self.open(reading) as document:
            spelling = Spelling(document.context.get("delimiter"), answers or document.context.get("answers"))
            with contextlib.closing(self.conform_blocks(sink, document, spelling)) as results:
                for rows, conformed in results:
                    _count(reading, rows, conformed)
                    rejects.write(conformed.rejects)
                    deletes.write(conformed.deletes)
                    self.check(reading, document, finished=False)
            settled = spelling.settle()
            if not spelling.guessed_right(settled):
                return settled
            self.check(reading, document, finished=True)
            reading.rejects = rejects.keep({CONTEXT: json.dumps(document.context | {"answers": settled})})
            reading.deletes = deletes.keep({})
        return None

    def conform_blocks(self, sink: Sink, document: Document, spelling: Spelling) -> Generator[Tally, None, None]:
        """Give each block's rows to the sink."""
        contract = self.conformer.contract
        constants = delivery_constants(contract, path_texts(contract, self.path), self.loaded_at)

        def task(parse: Callable[[], Batch]) -> Tally:
            conformed = self.conformer.conform(parse(), self.name, constants, spelling)
            sink.add(conformed.rows)
            deletes = conformed.deletes and align(conformed.deletes, self._schema_of(conformed.deletes))
            return conformed.rows.num_rows, replace(conformed.without_rows(), deletes=deletes)

        return sink.run_all(functools.partial(task, each) for each in document.blocks)

    def _schema_of(self, rows: pa.Table) -> pa.Schema:
        return pa.schema([self.layout.schema.field(name).with_nullable(True) for name in rows.column_names])


def _count(reading: Reading, rows: int, conformed: Conformed) -> None:
    deleted = conformed.deletes.num_rows if conformed.deletes else 0
    reading.rows, reading.deleted = reading.rows + rows + deleted, reading.deleted + deleted
    reading.brought |= conformed.brought
    if len(reading.unknown) < MAX_COLUMNS:
        reading.unknown |= dict.fromkeys(conformed.unknown[:MAX_COLUMNS])
    if conformed.rejects:
        reading.rejected += conformed.rejects.num_rows
        first = conformed.rejects.slice(0, 1).select(["line", "column", "reason"]).to_pylist()[0]
        place = f"line {first['line']}" + (f", {first['column']}" if first["column"] else "")
        reading.first_reject = reading.first_reject or f"{place}: {first['reason']}"


@dataclass(frozen=True)
class NewRecords(Intake):
    """Records that the table has not seen, which as a whole must be fit to load."""

    def check(self, reading: Reading, document: Document, finished: bool) -> None:
        contract = self.conformer.contract
        reading.blank = document.blank
        # Any JSON record may be the first to bring a column; the other formats show theirs at once.
        if (reading.brought or reading.unknown) and (finished or document.context["format"] != "json"):
            self._check_columns(reading, document)
        if finished and (document.context["format"] != "json" or contract.on_unknown == "ignore"):
            reading.undeclared = tuple(reading.unknown)
        allowance, records = contract.max_rejected, reading.rows + reading.rejected
        if (finished or not allowance.percent) and not allowance.allows(reading.rejected, records):
            raise HeldError(
                f"{reading.rejected:,} of {'' if finished else 'the first '}{records:,} records are rejects, which is "
                f"above `max_rejected` ({allowance}). The first is {reading.first_reject}. "
                "Mend the file or the contract, or raise `max_rejected`."
            )

    def _check_columns(self, reading: Reading, document: Document) -> None:
        supplied = reading.brought | set(path_texts(self.conformer.contract, self.path))
        missing = [name for name in self.conformer.columns if name not in supplied]
        reading.missing = (*missing, *document.lacking)
        for name in missing:
            column = self.conformer.columns[name]
            if (column.required or name in self.conformer.contract.key) and not column.default:
                others = f" It has {', '.join(list(reading.unknown)[:10])} instead." if reading.unknown else ""
                raise HeldError(
                    f"the required column `{name}` is missing.{others} "
                    "Have the file sent again, or give the column `aliases` or a `default`."
                )


@dataclass(frozen=True)
class Delivery(NewRecords):
    landing: Folder
    file: StoredFile

    @property
    def size(self) -> int:
        return self.file.size

    @contextlib.contextmanager
    def open(self, reading: Reading) -> Iterator[Document]:
        with self.open_file() as (file, document):
            yield document
            reading.hash = self.finish(file)

    @contextlib.contextmanager
    def open_file(self) -> Iterator[tuple[HashedFile, Document]]:
        supplied = set(path_texts(self.conformer.contract, self.path))
        try:
            opened = self.landing.open(self.path)
        except (FileNotFoundError, PermissionError) as error:
            remedy = (
                "Deliver it again" if isinstance(error, FileNotFoundError) else "Give this user the right to read it"
            )
            raise HeldError(f"the file vanished or cannot be opened. {remedy}.") from None
        with opened:
            file = HashedFile(opened, self.file.size)
            with open_document(file, self.path, self.conformer.source, self.conformer.columns, supplied) as document:
                yield file, document

    def finish(self, file: HashedFile) -> str:
        """The hash of the whole file."""
        content_hash = file.digest()
        if file.position != self.file.size or self.landing.stat(self.path) not in (self.file, None):
            raise HeldError(CHANGED)
        return content_hash


@dataclass(frozen=True)
class StoredRejects(Intake):
    """One delivery's open rejects, read under today's contract."""

    rejects: str
    size: int

    @contextlib.contextmanager
    def open(self, reading: Reading) -> Iterator[Document]:
        supplied = set(path_texts(self.conformer.contract, self.path))
        with read_rejects(self.layout.folder, self.rejects) as (context, groups):
            if self.conformer.source.decimal:
                context["answers"] = {name: answer for name, answer in context["answers"].items() if answer not in ".,"}
            if context["format"] == "csv":
                source = self.conformer.source
                context |= {"quote": source.quote, "escape": source.escape_mark}
            columns = self.conformer.columns
            yield Document((functools.partial(reread, group, context, columns, supplied) for group in groups), context)


@dataclass(frozen=True)
class Frame(NewRecords):
    """Rows that a user's own code made."""

    rows: pa.Table

    @property
    def size(self) -> int:
        return int(self.rows.nbytes)

    @contextlib.contextmanager
    def open(self, reading: Reading) -> Iterator[Document]:
        yield Document(iter(self._blocks()), {"format": "frame"})

    def _blocks(self) -> Iterable[Callable[[], Batch]]:
        number = 1
        batches: list[Any] = self.rows.to_batches(_FRAME_ROWS) or [pa.RecordBatch.from_pylist([], self.rows.schema)]
        for batch in batches:
            yield functools.partial(typed_batch, batch.to_struct_array(), np.arange(number, number + batch.num_rows))
            number += batch.num_rows
