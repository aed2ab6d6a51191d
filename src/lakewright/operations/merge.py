"""Which record of each key wins: the greatest sequence, then the later path, then the later line.

New rows are staged like any others. Only the columns that decide are then read, from them, from the table's files
that may hold their keys and from the remembered deletes. DuckDB ranks them, on disk if need be, and the files
that hold a loser are rewritten.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.conform.rows import merge_columns
from lakewright.contract import SOURCE_FILE, SOURCE_LINE, Contract
from lakewright.engines.side_files import TOMBSTONES, SideFile, read_side_file
from lakewright.engines.sources import from_sources
from lakewright.landing.discovery import path_order
from lakewright.landing.vectors import Mask
from lakewright.layout.align import align
from lakewright.layout.model import ColumnStats, DataFile, Layout
from lakewright.layout.read import read_file
from lakewright.operations.rewrite import Cut, Names, find_rows
from lakewright.tables.ledger import Ledger
from lakewright.tables.protocol import Snapshot

if TYPE_CHECKING:
    import duckdb

RULE, LIVE_ROWS, SUPERSEDED_FOREIGN = "merge_rule", "merged_rows", "superseded_foreign_rows"
_MOST_TOMBSTONE_FILES = 8
_TOMBSTONE_GROUP_ROWS = 1 << 17


@dataclass(frozen=True)
class Part:
    """A data file, or a file of deletes."""

    layout: Layout
    file: DataFile | str


@dataclass(frozen=True)
class Merged:
    cuts: dict[str, Cut]
    """By path: the losers in the table's files and in the staged ones."""
    tombstones: list[str]
    lost_rows: int
    """How many of the losers are rows of ours rather than of another writer."""
    lost_foreign_rows: int


def _parts(layout: Layout, files: Sequence[DataFile], deletes: Sequence[str]) -> list[Part]:
    return [*(Part(layout, file) for file in files), *(Part(layout, path) for path in deletes)]


def rule_of(contract: Contract) -> list[list[str]] | None:
    return [list(contract.key), list(contract.sequence_by)] if contract.mode == "merge" else None


def is_merged(ledger: Ledger) -> bool:
    return bool(ledger.facts.get(RULE))


def live_rows(ledger: Ledger) -> int:
    """How many rows of its deliveries the table should have."""
    return int(ledger.facts[LIVE_ROWS] if is_merged(ledger) else ledger.entries["rows"].to_numpy().sum())


def check_rule(contract: Contract, snapshot: Snapshot) -> None:
    """Rows that were chosen under one key or sequence are wrong under another."""
    stored, wanted = snapshot.ledger.facts.get(RULE), rule_of(contract)
    if stored == wanted or RULE not in snapshot.ledger.facts:
        return
    renamed = {alias: name for name, column in contract.columns.items() for alias in column.aliases}
    if not stored or [[renamed.get(name, name) for name in names] for names in stored] != wanted:
        raise contract.origin.error(
            ("key",) if wanted else ("mode",),
            "the table's rows were loaded under another `mode`, `key` or `sequence_by`. Change it back, or rebuild "
            f"the table from its landing files with `lakewright ingest {contract.name} --reload`",
        )


class Contest:
    """The records that compete in one merge."""

    def __init__(self, contract: Contract, layout: Layout, database: duckdb.DuckDBPyConnection) -> None:
        self.contract, self.layout, self.database = contract, layout, database
        self.schema = pa.schema(layout.schema.field(name).with_nullable(True) for name in merge_columns(contract))
        # Columns go by number, so that no name of a user's is ever part of a statement.
        alias = {name: f"c{number}" for number, name in enumerate(self.schema.names)}
        self.keys = ", ".join(alias[name] for name in contract.key)
        self.sequences = [alias[name] for name in contract.sequence_by]
        self.source, self.line = alias[SOURCE_FILE], alias[SOURCE_LINE]
        numbered = [pa.field(alias[field.name], field.type) for field in self.schema]
        self.stream_schema = pa.schema([*numbered, ("part", pa.int32()), ("at", pa.int64())])
        self.parts: list[Part] = []
        self.sizes: list[int] = []
        self.foreign_losers = 0

    def read(self, part: Part) -> Iterator[pa.Table]:
        if isinstance(part.file, DataFile):
            yield from (align(rows, self.schema) for rows in read_file(part.layout, part.file, self.schema.names))
            return
        with read_side_file(part.layout.folder, part.file) as (_, groups):
            # By position, since a key may have been renamed since.
            yield from (align(rows.rename_columns(self.schema.names), self.schema) for rows in groups)

    def run(self, statement: str, parts: Iterable[Part], *, leaving: Names = (), keeping: Names = ()) -> None:
        """Run a statement in which `stream` is the parts' records."""
        failures: list[Exception] = []

        def batches() -> Iterator[pa.RecordBatch]:
            try:
                for part in parts:
                    self.parts.append(part)
                    self.sizes.append(0)
                    yield from (batch for rows in self.read(part) for batch in numbered(rows).to_batches())
            except Exception as error:
                failures.append(error)

        def numbered(rows: pa.Table) -> pa.Table:
            start, count = self.sizes[-1], rows.num_rows
            self.sizes[-1] += count
            places = [np.full(count, len(self.parts) - 1, np.int32), np.arange(start, start + count)]
            table = pa.Table.from_arrays([*rows.columns, *places], schema=self.stream_schema)
            if leaving or keeping:
                return table.filter(from_sources(rows, keeping) if keeping else pc.invert(from_sources(rows, leaving)))
            return table

        self.database.register("stream", pa.RecordBatchReader.from_batches(self.stream_schema, batches()))
        # DuckDB takes a stream for tiny, and would build its hash table from it.
        self.database.execute("set disabled_optimizers = 'join_order,build_side_probe_side'")
        self.database.execute(statement).execute("reset disabled_optimizers")
        if failures:
            raise failures[0]

    def enter(self, files: Sequence[DataFile], deletes: Sequence[str]) -> None:
        parts = _parts(self.layout, files, deletes)
        self.run("create table incoming as from stream", parts)

    def may_hold_keys(self, files: Sequence[DataFile]) -> list[DataFile]:
        keys = self.keys.split(", ")
        bounds = ", ".join(f"min({key}), max({key})" for key in keys)
        found = self.database.sql(f"select {bounds} from incoming").to_arrow_table()
        types = [self.schema.field(name).type for name in self.contract.key for _ in range(2)]
        values = [column.cast(type_)[0].as_py() for column, type_ in zip(found.columns, types, strict=True)]

        def overlaps(stats: ColumnStats, low: Any, high: Any) -> bool:
            return (stats.lower is None or stats.lower <= high) and (stats.upper is None or stats.upper >= low)

        ranges = list(zip(self.contract.key, values[::2], values[1::2], strict=True))
        return [
            file
            for file in (files if values[0] is not None else ())
            if all(overlaps(file.stats.get((name,), ColumnStats()), low, high) for name, low, high in ranges)
        ]

    def losers(self) -> dict[int, Mask]:
        """By part."""
        found = self.database.sql(f"select {self.source} from incoming union select {self.source} from standing")
        names = sorted((name for (name,) in found.fetchall() if name is not None), key=path_order)
        ranks = {self.source: pa.array(names, pa.string()), "rank": np.arange(len(names))}
        self.database.register("ranks", pa.table(ranks))
        order = ", ".join(
            f"{column} desc nulls last" for column in (*self.sequences, "rank", self.line, "part", '"at"')
        )
        rows = self.database.sql(f"""
            with everyone as not materialized (from incoming union all from standing),
            contested as (select {self.keys} from everyone group by all having count(*) > 1)
            select part, "at", {self.source} is null as foreign_row
            from everyone semi join contested using ({self.keys}) left join ranks using ({self.source})
            qualify row_number() over (partition by {self.keys} order by {order}) > 1""")
        lost: dict[int, Mask] = {}
        for batch in rows.to_arrow_reader():
            parts, places = batch["part"].to_numpy(), batch["at"].to_numpy()
            self.foreign_losers += batch["foreign_row"].true_count
            for part in np.unique(parts).tolist():
                if part not in lost:
                    lost[part] = np.zeros(self.sizes[part], bool)
                lost[part][places[parts == part]] = True
        return lost

    def bury(self, lost: Mapping[int, Mask], standing: Sequence[str], leaving: Names) -> list[str]:
        """The files of deletes after this merge. Only new, changed or surplus ones are written."""
        graves = {number: part for number, part in enumerate(self.parts) if isinstance(part.file, str)}
        by_size = sorted(graves, key=lambda number: -self.sizes[number])
        intact = [n for n in by_size if graves[n].file in standing and n not in lost and not leaving]
        kept = intact if len(intact) < _MOST_TOMBSTONE_FILES else intact[:2]
        with SideFile(self.layout.folder, TOMBSTONES) as output:
            pending = self.schema.empty_table()
            for number in (number for number in graves if number not in kept):
                start = 0
                for rows in self.read(graves[number]):
                    start, first = start + rows.num_rows, start
                    if number in lost:
                        rows = rows.filter(pa.array(~lost[number][first:start]))
                    if graves[number].file in standing:
                        rows = rows.filter(pc.invert(from_sources(rows, leaving)))
                    if (pending := pa.concat_tables([pending, rows])).num_rows >= _TOMBSTONE_GROUP_ROWS:
                        output.write(pending)
                        pending = self.schema.empty_table()
            output.write(pending)
            return [*(str(graves[number].file) for number in kept), *filter(None, [output.keep({})])]


@contextlib.contextmanager
def _contest(contract: Contract, layout: Layout, memory_limit: int) -> Iterator[Contest]:
    from lakewright.operations.sql import connect

    with connect(max(memory_limit * 3 // 4, 256 << 20)) as database:
        yield Contest(contract, layout, database.execute("SET preserve_insertion_order = false"))


def merge(
    contract: Contract,
    snapshot: Snapshot,
    staged: tuple[Sequence[DataFile], Sequence[str]],
    standing: Sequence[str],
    leaving: Names,
    memory_limit: int,
) -> Merged:
    """Merge staged rows and deletes into the snapshot and its `standing` deletes; those of `leaving` go anyway."""
    layout = snapshot.layout
    cuts = find_rows(layout, snapshot.files, leaving)
    lost_rows = sum(cut.count for cut in cuts.values())
    with _contest(contract, layout, memory_limit) as contest:
        contest.enter(*staged)
        staying = [file for file in snapshot.files if file.path not in cuts or cuts[file.path].count < file.rows]
        rivals = _parts(layout, contest.may_hold_keys(staying), standing)
        statement = f"create table standing as from stream semi join incoming using ({contest.keys})"
        contest.run(statement, rivals, leaving=leaving)
        lost = contest.losers()
        for number, mask in lost.items():
            if isinstance(file := contest.parts[number].file, DataFile):
                earlier, count = cuts.get(file.path, Cut(file, 0)), int(mask.sum())
                cuts[file.path] = Cut(file, earlier.count + count, earlier.sources, np.packbits(mask).tobytes())
                lost_rows += count
        return Merged(
            cuts, contest.bury(lost, standing, leaving), lost_rows - contest.foreign_losers, contest.foreign_losers
        )


def find_setbacks(
    contract: Contract,
    snapshot: Snapshot,
    layout: Layout,
    staged: tuple[Sequence[DataFile], Sequence[str]],
    changed: Names,
    memory_limit: int,
) -> dict[str, str]:
    """The changed deliveries that drop a key which they now supply, or lower its sequence, with the reason.

    The record that should take over then was superseded and is gone from the table.
    """
    holders = [cut.file for cut in find_rows(snapshot.layout, snapshot.files, changed).values()]
    with _contest(contract, layout, memory_limit) as contest:
        contest.enter(*staged)
        parts = _parts(snapshot.layout, holders, snapshot.ledger.tombstones)
        contest.run("create table standing as from stream", parts, keeping=changed)
        same = " and ".join(f"new.{column} = old.{column}" for column in (*contest.keys.split(", "), contest.source))
        not_lower = "true"
        for column in reversed(contest.sequences):
            new, old = f"new.{column}", f"old.{column}"
            not_lower = (
                f"case when {new} is not distinct from {old} then {not_lower} else {old} is null or {new} > {old} end"
            )
        found = contest.database.sql(f"""
            select old.{contest.source}, count(*), min(old.{contest.line})
            from standing old anti join incoming new on {same} and {not_lower} group by all""")
        remedy = f"Rebuild the table with a full `lakewright ingest {contract.name} --reload`"
        if snapshot.ledger.facts.get(SUPERSEDED_FOREIGN):
            remedy = "Some were another writer's, so `lakewright rollback` to before the file was loaded"
        return {
            name: f"the file no longer has {count:,} of the keys that it supplies to the table, or has them with a "
            f"lower sequence (the first was on line {line}), and the records that they superseded are gone. "
            f"{remedy}, or send the change as a new file."
            for name, count, line in found.fetchall()
        }


def count_repeated_keys(contract: Contract, snapshot: Snapshot, memory_limit: int) -> int:
    with _contest(contract, snapshot.layout, memory_limit) as contest:
        contest.enter(snapshot.files, ())
        repeated = f"select count(*) from (select {contest.keys} from incoming group by all having count(*) > 1)"
        return int(contest.database.sql(repeated).fetchall()[0][0])
