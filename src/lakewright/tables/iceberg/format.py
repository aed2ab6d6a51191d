"""The catalog that knows an Iceberg table, and how the table is opened and created."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from urllib.parse import quote

from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.exceptions import NamespaceAlreadyExistsError, NoSuchNamespaceError, NoSuchTableError, NotInstalledError
from sqlalchemy.exc import DBAPIError

from lakewright.contract import Settings
from lakewright.errors import ContractError, MissingFileError, TableError, UsageError
from lakewright.layout.model import Layout
from lakewright.storage import Folder
from lakewright.tables.adapter import State
from lakewright.tables.iceberg.io import io_properties
from lakewright.tables.iceberg.schema import iceberg_schema, partition_spec, sort_order
from lakewright.tables.iceberg.state import HOME, LEDGER, IcebergState
from lakewright.tables.protocol import Change

_PROPERTIES = {
    "format-version": "2",
    LEDGER: "0",
    "write.parquet.compression-codec": "zstd",
    "write.metadata.delete-after-commit.enabled": "true",
    "write.metadata.previous-versions-max": "20",
}


class IcebergFormat:
    data_prefix = "data/"
    keeps_field_ids = True
    publishes = False
    stored_kinds: Mapping[str, str] = MappingProxyType({"tinyint": "int", "smallint": "int"})

    def __init__(self, name: str, settings: Settings) -> None:
        self._lake = Folder(settings.lake, settings.storage_options)
        self.folder = self._lake / name
        self._name = name
        self._identifier = (*settings.namespace.split("."), name)
        self._settings = settings
        self._in_lake = not {"uri", "type", "py-catalog-impl"} & settings.catalog.keys()

    def load(self, version: int | None = None) -> IcebergState | None:
        if self._in_lake and not self._database.exists():
            return None
        try:
            table = self._catalog.load_table(self._identifier)
        except (NoSuchTableError, NoSuchNamespaceError):
            return None
        except FileNotFoundError as error:
            raise MissingFileError(
                f"{self._name}: the catalog lists the table, but its metadata is missing ({error}). Put it back from a "
                f"backup, or to start afresh, drop {'.'.join(self._identifier)} with PyIceberg's `catalog.drop_table`."
            ) from error
        return IcebergState.at(table, version, self._lake.url)

    def create(self, layout: Layout) -> None:
        if self.folder.list("_delta_log"):
            raise ContractError(
                f"{self._name} is a Delta table, and the contract says `format: iceberg`. Set `format: delta`, with "
                "`iceberg_metadata: true` if Iceberg clients must read it, or give the contract another name to load "
                "the landing files into a new table."
            )
        if any(file.path.endswith(".avro") for file in self.folder.list("metadata")):
            raise TableError(
                f"{self.folder.url} holds an Iceberg table that the catalog does not list as "
                f"{'.'.join(self._identifier)}. Put back the catalog and its settings, register the table's latest "
                "metadata file under that name, or move the folder away to start afresh."
            )
        if self._in_lake:
            self._database.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(NamespaceAlreadyExistsError):
            if not self._catalog.namespace_exists(self._identifier[:-1]):
                self._create_namespace()
        self._catalog.create_table(
            self._identifier,
            iceberg_schema(layout.schema),
            location=None if "warehouse" in self._settings.catalog else self.folder.url,
            partition_spec=partition_spec(layout),
            sort_order=sort_order(layout),
            properties=_PROPERTIES | ({HOME: self._lake.url} if self._in_lake else {}),
        )

    def publish(self, state: State, layout: Layout, change: Change | None) -> None:
        """Nothing is derived from an Iceberg table."""

    def published(self) -> set[str]:
        return set()

    @property
    def _database(self) -> Path:
        if not self._lake.is_local:
            raise ContractError(
                f"{self._name}: the default catalog is a SQLite file, which cannot live on object storage. "
                "Name a catalog in lakewright.yaml, such as `catalog: {uri: postgresql://host/database}`."
            )
        return Path(self._lake.url, "catalog.db")

    @cached_property
    def _catalog(self) -> Catalog:
        default = {"type": "sql", "uri": f"sqlite:///{quote(str(self._database))}?timeout=60"} if self._in_lake else {}
        properties = io_properties(self._settings.storage_options) | default | self._settings.catalog
        name = properties.pop("name", "lake")
        try:
            # Racing first runs collide once on each of the catalog's two database tables.
            for pause in (0.05, 0.2, 0.5):
                with contextlib.suppress(DBAPIError):
                    return load_catalog(name, **properties)
                time.sleep(pause)
            return load_catalog(name, **properties)
        except (NotInstalledError, ModuleNotFoundError) as error:
            raise UsageError(f"The catalog in lakewright.yaml needs a driver. Install it: {error}") from error

    def _create_namespace(self) -> None:
        try:
            self._catalog.create_namespace(self._identifier[:-1])
        except DBAPIError:
            if not self._catalog.namespace_exists(self._identifier[:-1]):  # Otherwise a racing first run made it.
                raise
