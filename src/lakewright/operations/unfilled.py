"""Which nulls stand for a column that their rows were stored without, and so are for `migrate` to fill."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from lakewright.conform.constants import convert_text, file_columns, path_texts
from lakewright.contract import RESCUED, SOURCE_FILE, Contract
from lakewright.engines.sources import from_sources
from lakewright.errors import HeldError
from lakewright.layout.model import ColumnStats, DataFile
from lakewright.layout.names import batch_of
from lakewright.layout.read import open_parquet, stored_fields
from lakewright.operations.lineage import AT_ADOPTION, lineages
from lakewright.tables.ledger import Entry
from lakewright.tables.protocol import Snapshot


def may_have_rescued(file: DataFile) -> bool:
    return file.stats.get((RESCUED,), ColumnStats()).nulls != file.rows


class Unfilled:
    """Of one version of a table."""

    def __init__(self, contract: Contract, snapshot: Snapshot, added: Collection[str] = ()) -> None:
        """`added` are the columns that the table does not have yet."""
        self._contract, self._snapshot, self._added = contract, snapshot, added
        self._lineages = lineages(snapshot.ledger.facts, contract, datetime.now(UTC))
        self._defaults = {name: each.default.text for name, each in contract.columns.items() if each.default}

    def texts(self, name: str, entries: Iterable[Entry]) -> dict[str | None, str]:
        """For the deliveries that were loaded without the column: its value in their path, or its default."""
        earlier = (each for each in entries if name in self._added or each.loaded_at < self._lineages[name].added)
        texts = {
            each.name: path_texts(self._contract, each.path).get(name, self._defaults.get(name)) for each in earlier
        }
        return {delivery: text for delivery, text in texts.items() if text is not None}

    def values(self, foreign: Collection[str]) -> dict[str, tuple[pa.Array, pa.Array]]:
        """As `Migration.unfilled`. Other writers' rows get the default of the `foreign` columns and the added ones."""
        entries, values = self._snapshot.ledger.loaded(), {}
        for name in self._contract.columns:
            try:
                texts = self.texts(name, entries)
                if (default := self._defaults.get(name)) is not None and (name in foreign or name in self._added):
                    texts[None] = default
                if texts:
                    values[name] = (
                        pa.array(list(texts), pa.string()),
                        convert_text(self._contract, name, [*texts.values()]),
                    )
            except (HeldError, ValueError) as error:
                problem = f"for a file that is loaded already, {error}"
                raise self._contract.origin.error(("columns", name), problem) from None
        return values

    def foreign_columns(self, file: DataFile, renames: Mapping[str, str]) -> frozenset[str]:
        """The columns with a default that the other writers' rows in this file were written without."""
        if not self._defaults or file.stats.get((SOURCE_FILE,), ColumnStats()).nulls == 0:
            return frozenset()
        if batch_of(file.path):
            # Our rewrite gave the rows every column, so only the ledger still knows which ones they lacked.
            return frozenset(name for name in self._defaults if self._lineages[name].added == AT_ADOPTION)
        with open_parquet(self._snapshot.layout, file.path) as (_, parquet):
            stored = [*(field.name for field in stored_fields(self._snapshot.layout, parquet)), *file.partition]
        return frozenset(self._defaults) - {renames.get(name, name) for name in stored}

    def explicit_nulls(self, entries: Sequence[Entry]) -> ExplicitNulls | None:
        """What rows that now join these deliveries need, if any of them was loaded without a column."""
        found = {name: list(self.texts(name, entries)) for name in file_columns(self._contract)}
        return ExplicitNulls({name: each for name, each in found.items() if each}) if any(found.values()) else None


@dataclass(frozen=True)
class ExplicitNulls:
    """Notes nulls in `_rescued`, where the earlier rows of their delivery have theirs, so that `migrate` keeps them.

    A record that lacked the field has got its default already, so each null here is an explicit one.
    """

    deliveries: Mapping[str, Sequence[str | None]]
    """By column."""

    def may_be_in(self, file: DataFile) -> bool:
        return any(file.stats.get((name,), ColumnStats()).nulls != 0 for name in self.deliveries)

    def __call__(self, rows: pa.Table) -> pa.Table:
        rescued = rows[RESCUED].cast(pa.string())
        for name, deliveries in self.deliveries.items():
            start = f"{{{json.dumps(name, ensure_ascii=False)}:null"
            noted = pc.utf8_replace_slice(rescued, 0, 1, f"{start},").fill_null(f"{start}}}")
            rescued = pc.if_else(pc.and_(rows[name].is_null(), from_sources(rows, deliveries)), noted, rescued)
        return rows.set_column(rows.column_names.index(RESCUED), RESCUED, rescued)
