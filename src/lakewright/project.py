"""The Python API. The command and Dagster call nothing else.

Each method imports its operation when it is called, so that a wrong call or contract is answered at once.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from lakewright.allocator import keep_freed_pages
from lakewright.contract import Contract, load_contract, load_settings
from lakewright.contract.names import suggest
from lakewright.contract.settings import MIN_MEMORY
from lakewright.contract.units import Bytes
from lakewright.errors import ContractError, LakewrightError, StorageError, UsageError

if TYPE_CHECKING:
    import pyarrow as pa

    from lakewright.engines.protocol import Engine, Progress
    from lakewright.operations.adopt import AdoptReport
    from lakewright.operations.dismiss import DismissReport
    from lakewright.operations.history import HistoryReport
    from lakewright.operations.inspection import InspectReport
    from lakewright.operations.loads import LoadReport
    from lakewright.operations.migrate import MigrateReport
    from lakewright.operations.optimize import OptimizeReport
    from lakewright.operations.rejects import RejectsReport
    from lakewright.operations.rollback import RollbackReport
    from lakewright.operations.status import Backlog, StatusReport
    from lakewright.operations.vacuum import VacuumReport
    from lakewright.operations.verify import VerifyReport
    from lakewright.storage import Folder
    from lakewright.tables.protocol import Table


class Project:
    """A folder with one contract per table in `assets/`.

    Every method works on one table, is safe to repeat and to run beside other processes, and returns a frozen
    report. It raises a LakewrightError if it fails, and the table then holds only whole, finished steps.
    """

    def __init__(
        self,
        root: str | os.PathLike[str] = ".",
        *,
        engine: Literal["local", "spark"] | None = None,
        memory_limit: int | None = None,
        spark: Any = None,
        progress: Progress | None = None,
    ) -> None:
        """`engine` and `memory_limit`, in bytes, take the place of those in `lakewright.yaml`.

        `spark` is a SparkSession of the caller's, and chooses the Spark engine.
        """
        self.root = Path(root).resolve()
        if not (self.root / "assets").is_dir():
            raise UsageError(
                f"{self.root} is not a project: it has no assets/ folder. "
                "Go to the project, pass --project DIR, or make one with `lakewright init DIR`."
            )
        if memory_limit is not None and memory_limit < MIN_MEMORY:
            raise UsageError("The memory limit must be at least 64MB.")
        keep_freed_pages()
        settings = load_settings(self.root)
        self.settings = dataclasses.replace(
            settings,
            engine=engine or ("spark" if spark else settings.engine),
            memory_limit=Bytes(memory_limit or settings.memory_limit),
        )
        self.spark, self.progress = spark, progress

    @property
    def tables(self) -> list[str]:
        return sorted(self._contract_files())

    def contract(self, name: str) -> Contract:
        """The table's contract as it is on disk now."""
        files = self._contract_files()
        if name not in files:
            known = suggest(name, sorted(files)) if files else "Write one, or draft it with `lakewright infer FILE`."
            raise UsageError(f"There is no contract assets/{name}.yaml. {known}")
        return load_contract(files[name])

    def ingest(
        self,
        name: str,
        *,
        start: date | None = None,
        end: date | None = None,
        reload: bool = False,
        dry_run: bool = False,
    ) -> LoadReport:
        """Load the new landing files, or with `reload` swap the rows of the loaded ones for a fresh read.

        `start` and `end` are inclusive, and select by `source.window`; a datetime selects an hour.
        """
        with self.open(name, loading=True) as (contract, table):
            from lakewright.operations.ingest import Request, ingest
            from lakewright.operations.survey import Selection

            request = Request(Selection.between(start, end), reload, dry_run)
            return ingest(contract, table, self.landing, self.engine, request)

    def write(self, name: str, rows: Any, *, delivery: str | None = None) -> LoadReport:
        """Write an Arrow table, or a Polars or pandas frame. Writing the same `delivery` again swaps its rows."""
        with self.open(name, loading=True) as (contract, table):
            from lakewright.operations.write import write

            return write(contract, table, self.engine, rows, delivery)

    def rejects(self, name: str, *, limit: int | None = None) -> RejectsReport:
        """The open rejects: all are counted and grouped, and the first `limit` are listed."""
        with self.open(name) as (contract, table):
            from lakewright.operations.rejects import list_rejects

            return list_rejects(contract, table, limit)

    def replay(self, name: str) -> LoadReport:
        """Read the open rejects again under today's contract, and load those that now fit, once."""
        with self.open(name, loading=True) as (contract, table):
            from lakewright.operations.replay import replay

            return replay(contract, table, self.engine)

    def dismiss(self, name: str, paths: Sequence[str], *, rejects: bool = False) -> DismissReport:
        """Record landing files as dealt with, unread; or with `rejects`, close and erase their rejects."""
        with self.open(name) as (contract, table):
            from lakewright.operations.dismiss import dismiss, dismiss_rejects

            paths = [paths] if isinstance(paths, str) else paths
            return (dismiss_rejects if rejects else dismiss)(contract, table, self.landing, paths)

    def adopt(self, name: str) -> AdoptReport:
        """Take over a table that another tool wrote, without rewriting it."""
        with self.open(name) as (contract, table):
            from lakewright.operations.adopt import adopt

            return adopt(contract, table)

    def backlog(self, name: str) -> Backlog:
        """The landing files that are not in the table. Cheap enough to poll."""
        with self.open(name) as (contract, table):
            from lakewright.operations.status import backlog

            return backlog(contract, table.snapshot(), self.landing)

    def status(self, name: str) -> StatusReport:
        with self.open(name) as (contract, table):
            from lakewright.operations.status import status

            return status(contract, table, self.landing)

    def history(self, name: str) -> HistoryReport:
        with self.open(name) as (contract, table):
            from lakewright.operations.history import history

            return history(contract, table)

    def verify(self, name: str, *, deep: bool = False) -> VerifyReport:
        """Hold the table against contract, ledger and statistics; with `deep`, against the landing files too."""
        with self.open(name) as (contract, table):
            from lakewright.operations.verify import verify

            return verify(contract, table, self.landing, self.engine, deep)

    def migrate(self, name: str, *, dry_run: bool = False) -> MigrateReport:
        """Apply a contract change that `ingest` will not. Raises ContractError if it would lose values."""
        with self.open(name) as (contract, table):
            from lakewright.operations.migrate import migrate

            return migrate(contract, table, self.engine, dry_run)

    def rollback(self, name: str, version: int) -> RollbackReport:
        """Restore an earlier version's rows, rejects and ledger, as a new commit."""
        with self.open(name) as (contract, table):
            from lakewright.operations.rollback import rollback

            return rollback(contract, table, version)

    def optimize(self, name: str, *, dry_run: bool = False) -> OptimizeReport:
        """Compact and sort the files that need it."""
        with self.open(name) as (contract, table):
            from lakewright.operations.optimize import optimize

            return optimize(contract, table, self.engine, dry_run)

    def vacuum(self, name: str, *, retention: timedelta | None = None, dry_run: bool = False) -> VacuumReport:
        """Expire the versions older than the retention, and delete the files that nothing needs."""
        with self.open(name) as (contract, table):
            from lakewright.operations.vacuum import vacuum

            return vacuum(contract, table, retention, dry_run)

    def inspect(self, name: str, *, where: str | None = None, version: int | None = None) -> InspectReport:
        """Files, row groups, encodings and statistics; with `where`, what that SQL filter reads and skips."""
        with self.open(name) as (contract, table):
            from lakewright.operations.inspect import inspect

            return inspect(contract, table, where, version)

    def query(self, sql: str, *, version: int | None = None) -> pa.RecordBatchReader:
        """The rows of one SELECT over the project's tables, as a stream."""
        from lakewright.operations.query import query
        from lakewright.tables import open_table

        def opener(name: str) -> Callable[[], Table]:
            return lambda: open_table(self.contract(name), self.settings)

        with self._explained("query"):
            return query({name: opener(name) for name in self.tables}, sql, version, self.settings.memory_limit)

    def read(
        self, name: str, *, columns: Sequence[str] | None = None, where: str | None = None, version: int | None = None
    ) -> pa.Table:
        """Some columns of the rows that pass a SQL filter, in memory and in the table's own types."""
        with self.open(name) as (_, table):
            from lakewright.operations.read import read

            return read(name, table, columns, where, version, self.settings.memory_limit)

    @property
    def landing(self) -> Folder:
        from lakewright.storage import Folder

        return Folder(self.settings.landing, self.settings.storage_options)

    @property
    def engine(self) -> Engine:
        from lakewright.engines import open_engine

        return open_engine(self.settings, self.progress, self.spark)

    @contextlib.contextmanager
    def open(self, name: str, *, loading: bool = False) -> Iterator[tuple[Contract, Table]]:
        """A contract and its table. With `loading`, the contract's expectations are checked too."""
        contract = self.contract(name)
        from lakewright.tables import open_table

        with self._explained(name):
            if contract.expectations and loading:
                from lakewright.quality.evaluate import check_expectations

                check_expectations(contract)
            yield contract, open_table(contract, self.settings)

    @contextlib.contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        """Storage failures become StorageError, and no error keeps a secret."""
        try:
            yield
        except OSError as error:
            advice = "Only whole steps were committed. Check free space, rights and the connection; then run again."
            raise StorageError(self.settings.redact(f"{name}: {str(error).rstrip('.')}. {advice}")) from None
        except LakewrightError as error:
            if any(self.settings.redact(str(each)) != str(each) for each in _chain(error)):
                raise type(error)(self.settings.redact(str(error))) from None
            raise

    def _contract_files(self) -> dict[str, Path]:
        files: dict[str, Path] = {}
        folded: dict[str, Path] = {}
        for path in sorted((self.root / "assets").iterdir()):
            if path.suffix in (".yaml", ".yml") and path.name[0] not in "._":
                if (other := folded.setdefault(path.stem.lower(), path)) != path:
                    raise ContractError(f"assets/{other.name} and assets/{path.name} name one table. Remove one.")
                files[path.stem] = path
        return files


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
