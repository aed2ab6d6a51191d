"""One version of a table: the format's state joined with the ledger that it points at."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from lakewright.contract import Contract, PartitionField, Settings
from lakewright.errors import LakewrightError, MissingFileError, StorageError
from lakewright.layout.model import DataFile, Layout
from lakewright.storage import Folder
from lakewright.tables.adapter import Format, State
from lakewright.tables.foreign import find_disturbance
from lakewright.tables.ledger import Ledger
from lakewright.tables.schema import with_field_ids


@dataclass(frozen=True)
class Binding:
    """A contract, and the place where its table is."""

    contract: Contract
    settings: Settings
    format: Format

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Turn whatever a library raises into one of our errors, without secrets."""
        try:
            yield
        except LakewrightError:
            raise
        except Exception as error:
            found = self.settings.redact(str(error))
            cause = error if found == str(error) else None
            if isinstance(error, FileNotFoundError):
                message = f"{self.contract.name}: a file of the table is missing ({found}). Put it back from a backup."
                raise MissingFileError(message) from cause
            raise StorageError(f"{self.contract.name}: the table's storage or catalog failed: {found}") from cause

    def load(self, version: int | None = None) -> State | None:
        with self.explained():
            return self.format.load(version)

    def layout(self, folder: Folder, schema: pa.Schema, partition_by: tuple[PartitionField, ...]) -> Layout:
        """The contract's order and sizes, as far as a schema that awaits `migrate` has the columns for them."""
        contract, names = self.contract, set(schema.names)

        def stored(column: str) -> bool:
            return column in names or column.partition(".")[0] in names

        return Layout(
            folder=folder,
            schema=schema,
            partition_by=partition_by,
            sort_by=tuple(itertools.takewhile(stored, contract.sort_by)),
            zorder_by=tuple(filter(stored, contract.zorder_by)),
            bloom_filters=tuple(filter(stored, contract.bloom_filters)),
            target_file_size=contract.target_file_size,
            compression_level=contract.compression_level,
            data_prefix=self.format.data_prefix,
            by_field_id=self.format.keeps_field_ids,
        )


class TableSnapshot:
    """Reads each part on first use, so that `rollback` still works where the ledger is damaged."""

    def __init__(self, binding: Binding, state: State) -> None:
        self.binding = binding
        self.state = state
        self.version = state.version
        self.prepared = False
        self.accepts_foreign = False

    @cached_property
    def ledger(self) -> Ledger:
        with self.binding.explained():
            return Ledger.open(self.state.folder, self.state.ledger_id or 0)

    @cached_property
    def layout(self) -> Layout:
        schema = self.state.schema
        if not self.binding.format.keeps_field_ids:
            schema = with_field_ids(schema, dict(self.ledger.manifest.field_ids))
        return self.binding.layout(self.state.folder, schema, self.state.partition_by)

    @cached_property
    def files(self) -> Sequence[DataFile]:
        with self.binding.explained():
            return self.state.files

    @cached_property
    def disturbance(self) -> str | None:
        if not self.ledger.id:
            return None
        with self.binding.explained():
            merges = self.binding.contract.mode == "merge"
            return self.ledger.manifest.disturbance or find_disturbance(
                self.binding.format, self.state, self.layout, self.ledger, merges
            )
