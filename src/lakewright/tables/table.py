"""The `Table` protocol over any format."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol, cast

import pyarrow as pa

from lakewright.contract import Contract, Settings
from lakewright.contract.changes import SchemaChange
from lakewright.errors import AuditError, ConflictError, StorageError, TableError, UsageError
from lakewright.layout.model import DataFile, Layout
from lakewright.tables import ledger_files
from lakewright.tables.adapter import Format, State
from lakewright.tables.commit import check_writable, missing_files, next_manifest, publish, swap
from lakewright.tables.ledger import ERASED, RENAMED
from lakewright.tables.protocol import Change, Commit, References, Snapshot, check_undisturbed
from lakewright.tables.schema import evolved, list_changes, stored_columns
from lakewright.tables.snapshot import Binding, TableSnapshot
from lakewright.tables.transact import commit_with_retry, retry_conflicts

_EVOLVE = Change("evolve", data_change=False)


class _Clustering(Protocol):
    """What a format must add for `cluster_by`."""

    def declare_clustering(self, state: State) -> bool:
        """Make the table's clustering columns the contract's. Whether that took a commit."""

    def cluster(self, layout: Layout) -> None:
        """Rewrite the files that are not clustered, in commits that `history` calls `optimize`."""


class LedgeredTable:
    """See `Table` for what each method promises."""

    def __init__(self, contract: Contract, settings: Settings, format_: Format) -> None:
        self._binding = Binding(contract, settings, format_)
        self._contract = contract
        self._format = format_
        self._name = contract.name

    def snapshot(self, version: int | None = None) -> TableSnapshot | None:
        if (state := self._binding.load()) is None:
            return None
        if version is not None and not version == state.version == state.next_version - 1:
            known = _horizon(TableSnapshot(self._binding, state)) <= version < state.next_version
            if not known or (state := self._binding.load(version)) is None:
                raise UsageError(
                    f"{self._name} has no version {version}: it never had one, or `vacuum` has expired it. "
                    f"`lakewright history {self._name}` lists the versions."
                )
        return TableSnapshot(self._binding, state)

    def prepare(self, accept_foreign: bool = False) -> TableSnapshot:
        def attempt() -> TableSnapshot:
            snapshot = self.snapshot() or self._create()
            check_writable(snapshot)
            if not accept_foreign:
                check_undisturbed(self._name, snapshot)
            snapshot = self._evolve(snapshot, _EVOLVE, self._automatic_changes)
            with self._binding.explained():
                if self._contract.cluster_by and cast(_Clustering, self._format).declare_clustering(snapshot.state):
                    return self._current()
            return snapshot

        snapshot = retry_conflicts(attempt)
        snapshot.prepared, snapshot.accepts_foreign = True, accept_foreign
        publish(snapshot)
        return snapshot

    def writable(self) -> TableSnapshot:
        snapshot = self._current()
        check_writable(snapshot)
        return snapshot

    def refresh(self, snapshot: Snapshot) -> TableSnapshot:
        return self.prepare(_own(snapshot).accepts_foreign) if _own(snapshot).prepared else self._current()

    def draft_layout(self) -> Layout:
        if (snapshot := self.snapshot()) is None:
            return self._wanted_layout(None)
        check_writable(snapshot)
        return self.migration_layout(snapshot) if self._automatic_changes(snapshot) else snapshot.layout

    def commit(self, change: Change, against: Snapshot) -> int:
        base = _own(against)
        check_writable(base)
        return self._commit(change, base)

    def history(self) -> list[Commit]:
        state = self._binding.load()
        with self._binding.explained():
            return state.history() if state else []

    def scan(self, columns: Sequence[str] | None = None, version: int | None = None) -> Iterator[pa.RecordBatch]:
        if snapshot := self.snapshot(version):
            with self._binding.explained():
                yield from snapshot.state.scan(columns)

    def changes(self, against: Snapshot) -> list[SchemaChange]:
        return list_changes(against.layout, self._contract, self._format.stored_kinds)

    def migration_layout(self, against: Snapshot) -> Layout:
        return self._wanted_layout(_own(against))

    def files_to_rewrite(self, against: Snapshot) -> Sequence[DataFile]:
        changes = [change for change in self.changes(against) if not change.automatic]
        return () if _own(against).state.keeps_files(changes) else against.files

    def migrate(self, change: Change, layout: Layout, against: Snapshot) -> int:
        base, changes = _own(against), self.changes(against)
        check_writable(base)
        kept = {file.path for file in base.files} - {file.path for file in change.remove}
        if any(file.path in kept for file in self.files_to_rewrite(base)):
            raise AuditError(f"{self._name}: the migration left out files that it must rewrite, so it was not made.")
        if not changes or (kept and not base.state.keeps_files(changes)):
            return self.commit(change, self._evolve(base, _EVOLVE, self._automatic_changes))
        manifest = next_manifest(change, layout, base)
        version = self._published(swap(manifest, change, base, partial(base.state.migrate, change, layout)))
        self._replace_copies(version, change.add, kept)
        return version

    def adopt(self, opening: Callable[[Snapshot], Change]) -> TableSnapshot:
        def attempt() -> TableSnapshot:
            snapshot = self._current()
            check_writable(snapshot, adopting=True)
            if snapshot.state.ledger_id is not None:
                return snapshot
            if misfits := [str(change) for change in self.changes(snapshot) if not _fits_for_now(change)]:
                raise self._contract.origin.error(
                    ("columns",),
                    f"the contract does not describe the table as it is, but would {'; '.join(misfits)}. "
                    "Adopt the table under a contract that fits, then change it and run `lakewright migrate`",
                )
            if self._adoptable_changes(snapshot):
                return self._evolve(snapshot, opening(snapshot), self._adoptable_changes)
            self._commit(opening(snapshot), snapshot)
            return self._current()

        return retry_conflicts(attempt)

    def restore(self, target: Snapshot, against: Snapshot) -> int:
        source, base = _own(target), _own(against)
        check_writable(base)
        if source.state.ledger_id is None:
            raise UsageError(f"{self._name}: version {target.version} is from before `adopt`. Choose a later one.")
        check_writable(source)
        ledger, erased, ledger_id = source.ledger, _erased(base), ledger_files.new_id(base.state.next_version)
        rejects = tuple(path for path in ledger.reject_files if path not in erased)
        with self._binding.explained():
            needed = [*(file.path for file in source.files), *rejects, *ledger.tombstones]
            missing = missing_files(base.state.folder, needed)
        if missing or target.version < _horizon(base):
            cause = f"{missing[0]} is gone" if missing else "`vacuum` has expired it"
            raise UsageError(f"{self._name}: version {target.version} cannot be restored: {cause}. Choose a later one.")
        with self._binding.explained():
            closed = [entry.without_rejects() for entry in ledger.find("rejects", erased)] if erased else []
            segments = ledger.write_segments(ledger_id, closed, ())
        manifest = replace(
            ledger.manifest,
            id=ledger_id,
            segments=segments,
            facts={**ledger.facts, ERASED: erased} if erased else ledger.manifest.facts,
            parent=base.state.ledger_id or 0,
            rejects=rejects,
            horizon=_horizon(base),
            disturbance=source.disturbance,
        )
        change = Change("rollback", summary={"to": target.version})
        return self._published(swap(manifest, change, base, partial(base.state.restore, source.state)))

    def retire(self, horizon: int, against: Snapshot) -> int:
        base, change = _own(against), Change("vacuum", summary={"horizon": horizon}, data_change=False)
        check_writable(base)
        return self._commit(change, base, horizon)

    def recluster(self) -> Iterator[tuple[Snapshot, Snapshot]]:
        start = self.prepare()
        with self._binding.explained():
            cast(_Clustering, self._format).cluster(start.layout)
        for commit in reversed(self.history()):
            if commit.version > start.version and commit.operation == "optimize" and not commit.ours:
                before, after = self.snapshot(commit.version - 1), self.snapshot(commit.version)
                assert before and after
                yield before, after

    def references(self, horizon: int) -> References:
        with self._binding.explained():
            references = self.writable().state.references(horizon)
            return replace(references, needed=references.needed | self._format.published())

    def expire(self, horizon: int) -> None:
        with self._binding.explained():
            retry_conflicts(lambda: self.writable().state.expire(horizon))

    def _current(self) -> TableSnapshot:
        if (snapshot := self.snapshot()) is None:
            raise UsageError(f"The table {self._name} does not exist. `lakewright ingest {self._name}` creates it.")
        return snapshot

    def _commit(self, change: Change, base: TableSnapshot, horizon: int = 0) -> int:
        manifest = next_manifest(change, base.layout, base)
        manifest = replace(manifest, horizon=max(horizon, manifest.horizon))
        return self._published(swap(manifest, change, base, partial(base.state.commit, change, base.layout)), change)

    def _create(self) -> TableSnapshot:
        try:
            with self._binding.explained():
                self._format.create(self._wanted_layout(None))
        except (StorageError, TableError):
            if self._binding.load() is None:  # Otherwise a racing first run made it.
                raise
        return self._current()

    def _wanted_layout(self, snapshot: TableSnapshot | None) -> Layout:
        wanted, rule = stored_columns(self._contract, self._format.stored_kinds), self._contract.partition_by
        if snapshot is None:
            return self._binding.layout(self._format.folder, evolved(pa.schema([]), wanted, (), 0), rule)
        schema = evolved(snapshot.layout.schema, wanted, self.changes(snapshot), snapshot.state.last_field_id)
        return self._binding.layout(snapshot.state.folder, schema, rule)

    def _automatic_changes(self, snapshot: TableSnapshot) -> list[SchemaChange]:
        changes = self.changes(snapshot)
        for change in changes:
            new = snapshot.ledger.facts.get(RENAMED, {}).get(change.path[0]) if change.kind == "added" else None
            if new in snapshot.layout.schema.names and new not in self._contract.columns:
                problem = f"`migrate` has renamed this column to `{new}`, so this contract is out of date. Update it"
                raise self._contract.origin.error(("columns", change.path[0]), problem)
        if blocking := [str(change) for change in changes if not change.automatic]:
            raise self._contract.origin.error(
                ("columns",),
                f"the contract would {'; '.join(blocking)}. `ingest` does not change stored rows: run "
                f"`lakewright migrate {self._name}`, with `--dry-run` to see the plan first",
            )
        return changes

    def _adoptable_changes(self, snapshot: TableSnapshot) -> list[SchemaChange]:
        return [change for change in self.changes(snapshot) if change.automatic]

    def _evolve(
        self, snapshot: TableSnapshot, carrying: Change, pending: Callable[[TableSnapshot], list[SchemaChange]]
    ) -> TableSnapshot:
        """Apply the pending changes, in as many commits as the format needs."""
        while changes := pending(snapshot):
            layout = self.migration_layout(snapshot)
            change = replace(carrying, summary={"changes": list(map(str, changes))})
            manifest = next_manifest(change, layout, snapshot)
            version = swap(manifest, change, snapshot, partial(snapshot.state.evolve, changes, layout))
            if (snapshot := self._current()).version != self._published(version):
                raise ConflictError(f"{self._name}: another writer committed after version {version}.")
            if pending(snapshot) == changes:
                raise TableError(f"{self._name}: the table's library did not {changes[0]}. Take that change back.")
        return snapshot

    def _replace_copies(self, version: int, originals: Sequence[DataFile], kept: set[str]) -> None:
        """Where the library had to write a migration's rows itself, put our sorted, audited files in their place."""
        if not originals or (state := self._binding.load(version)) is None:
            return
        migrated, ours = TableSnapshot(self._binding, state), kept | {file.path for file in originals}
        if copies := [file for file in migrated.files if file.path not in ours]:
            change = Change("optimize", add=originals, remove=copies, data_change=False)
            with contextlib.suppress(ConflictError):  # The copies hold the same rows, so they may stay.
                commit_with_retry(self, migrated, lambda _: change)

    def _published(self, version: int, change: Change | None = None) -> int:
        if self._format.publishes:
            with contextlib.suppress(StorageError):
                if state := self._binding.load(version):
                    publish(TableSnapshot(self._binding, state), change)
        return version


def _own(snapshot: Snapshot) -> TableSnapshot:
    assert isinstance(snapshot, TableSnapshot)
    return snapshot


def _horizon(snapshot: TableSnapshot) -> int:
    """The first version that vacuum has kept. A damaged ledger must not bar the way back to an earlier one."""
    try:
        return snapshot.ledger.manifest.horizon
    except TableError:
        return 0


def _erased(snapshot: TableSnapshot) -> list[str]:
    with contextlib.suppress(TableError):
        return list(snapshot.ledger.facts.get(ERASED, ()))
    return []


def _fits_for_now(change: SchemaChange) -> bool:
    """No contract can describe a required nested field, so that one waits for `migrate` after the adoption."""
    return change.automatic or (change.kind == "optional" and len(change.path) > 1)
