"""Where a Delta table is, and how it is opened and created."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType

from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError

from lakewright.contract import Contract, Settings
from lakewright.errors import ContractError
from lakewright.layout.model import Layout
from lakewright.storage import Folder
from lakewright.stores import check_conditional_put, delta_options
from lakewright.tables.adapter import Stamp, State
from lakewright.tables.delta import log
from lakewright.tables.delta.clustered import ClusteredState, check_clusterable
from lakewright.tables.delta.schema import delta_schema, visible_schema
from lakewright.tables.delta.spark import DeltaSpark
from lakewright.tables.delta.state import DeltaState, commit_options, sync_commit
from lakewright.tables.ledger import FOLDER
from lakewright.tables.protocol import Change

_PROPERTIES = {
    # By default only the first 32 columns have statistics, and `_source_file` comes last.
    "delta.dataSkippingNumIndexedCols": "-1",
    "delta.checkpointInterval": "20",
}
# delta-spark would clean the log up by its own retention, whatever the contract's.
_FOR_SPARK = {"delta.enableExpiredLogCleanup": "false"}


class DeltaFormat:
    data_prefix = ""
    keeps_field_ids = False
    stored_kinds: Mapping[str, str] = MappingProxyType({})

    def __init__(self, contract: Contract, settings: Settings) -> None:
        self.folder = Folder(settings.lake, settings.storage_options) / contract.name
        self.publishes = contract.iceberg_metadata
        self._contract = contract
        self._settings = settings
        self._spark = DeltaSpark(self.folder, settings)
        self._store_checked = False

    def load(self, version: int | None = None) -> DeltaState | None:
        try:
            handle = self._open(version)
            if self._contract.cluster_by and "clustering" in (handle.protocol().writer_features or ()):
                return ClusteredState(self.folder, handle, self._open_for_writing, self._spark)
            return DeltaState(self.folder, handle, self._open_for_writing)
        except TableNotFoundError:
            return None
        except DeltaError:
            if version is not None and self.folder.stat(log.commit_path(0)) is None:
                return None  # The log has been cleaned up past that version.
            raise

    def create(self, layout: Layout) -> None:
        name = self._contract.name
        if self._iceberg_table_exists():
            raise ContractError(
                f"{name} is an Iceberg table, and the contract says `format: delta`. Set `format: iceberg`, or give "
                "the contract another name to load the landing files into a new table."
            )
        self._check_store()
        DeltaTable.create(
            self.folder.url,
            delta_schema(visible_schema(layout)),
            partition_by=[field.name for field in layout.partition_by],
            name=name,
            configuration={**_PROPERTIES, **(_FOR_SPARK if self._contract.cluster_by else {})},
            storage_options=delta_options(self.folder.url, self.folder.options),
            **commit_options(Stamp(0, "create", {})),
        )
        sync_commit(self.folder, 0)

    def declare_clustering(self, state: State) -> bool:
        if log.clustering_columns(self.folder, state.version) == self._contract.cluster_by:
            return False
        self._check_store()
        self._spark.cluster_by(self._contract.cluster_by)
        return True

    def cluster(self, layout: Layout) -> None:
        self._check_store()
        self._spark.optimize(layout)

    def publish(self, state: State, layout: Layout, change: Change | None) -> None:
        if self.publishes:
            from lakewright.tables.iceberg.export import export

            export(state, layout, change)

    def published(self) -> set[str]:
        if not self.publishes:
            return set()
        from lakewright.tables.iceberg.export import exported_files

        return exported_files(self.folder)

    def _open(self, version: int | None = None) -> DeltaTable:
        return DeltaTable(self.folder.url, version, delta_options(self.folder.url, self.folder.options))

    def _open_for_writing(self) -> DeltaTable:
        self._check_store()
        return self._open()

    def _check_store(self) -> None:
        if not self._store_checked:
            if self._contract.cluster_by:
                check_clusterable(self._contract, self._settings)
            check_conditional_put(f"{self.folder.url}/{FOLDER}/scratch", self.folder.options)
            self._store_checked = True

    def _iceberg_table_exists(self) -> bool:
        if any(file.path.endswith(".metadata.json") for file in self.folder.list("metadata")):
            return True
        # An adopted table, or one that the catalog placed, has its files elsewhere.
        if not self._settings.catalog and Folder(self._settings.lake, self.folder.options).stat("catalog.db") is None:
            return False
        from lakewright.tables.iceberg.format import IcebergFormat

        return IcebergFormat(self._contract.name, self._settings).load() is not None
