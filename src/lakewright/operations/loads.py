"""What a load did."""

from __future__ import annotations

from dataclasses import dataclass

from lakewright.contract.units import format_bytes
from lakewright.engines.delivery import Reading
from lakewright.operations.publish import Published, Staging
from lakewright.operations.report import counted, some
from lakewright.operations.survey import FileNote
from lakewright.quality.results import ExpectationResult

_RESCUED_HINT = "Undeclared fields are kept in _rescued, unless the contract says `on_unknown: ignore`."


@dataclass(frozen=True)
class Loaded:
    """One delivery. Its records are `rows` and `rejected` together."""

    name: str
    rows: int
    rejected: int
    first_reject: str
    replaced: bool
    missing: tuple[str, ...]
    unknown: tuple[str, ...]

    @classmethod
    def of(cls, name: str, reading: Reading, replaced: bool = False) -> Loaded:
        unknown = tuple(reading.unknown)
        return cls(name, reading.rows, reading.rejected, reading.first_reject, replaced, reading.missing, unknown)


@dataclass(frozen=True)
class LoadReport:
    table: str
    operation: str = "ingest"
    dry_run: bool = False
    version: int | None = None
    """The table's version after the last commit of this run; None if there was none."""
    rows: int = 0
    rejected: int = 0
    removed_rows: int = 0
    """Replaced, superseded or deleted."""
    files_written: int = 0
    bytes_written: int = 0
    loaded: tuple[Loaded, ...] = ()
    held: tuple[FileNote, ...] = ()
    skipped: tuple[FileNote, ...] = ()
    waiting: tuple[FileNote, ...] = ()
    expectations: tuple[ExpectationResult, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, staging: Staging, published: Published, loaded: tuple[Loaded, ...]) -> LoadReport:
        rows, rejected = sum(each.rows for each in loaded), sum(each.rejected for each in loaded)
        return cls(
            staging.contract.name,
            rows=rows,
            rejected=rejected,
            loaded=loaded,
            expectations=staging.expectations,
            **vars(published),
        )

    def __add__(self, step: LoadReport) -> LoadReport:
        """This report, followed by that of a later step."""
        own = {"table": self.table, "operation": self.operation, "dry_run": self.dry_run}
        own["version"] = self.version if step.version is None else step.version
        sums = {name: value + getattr(step, name) for name, value in vars(self).items() if name not in own}
        return LoadReport(**own, **sums)  # type: ignore[arg-type]

    @property
    def needs_attention(self) -> bool:
        return bool(self.rejected or self.held)

    def lines(self) -> list[str]:
        rejecting = [each for each in self.loaded if each.rejected]
        details = [
            *some([f"held {note}" for note in self.held]),
            *some(
                [
                    f"{counted(each.rejected, 'reject')} in {each.name}, first at {each.first_reject}"
                    for each in rejecting
                ]
            ),
            *([f"List them with `lakewright rejects {self.table}`."] if rejecting and not self.dry_run else []),
            *some(
                [
                    f"{each.severity}: {each.message}"
                    for each in self.expectations
                    if not each.success and each.severity != "critical"
                ]
            ),
            *self._drift("missing", "missing, so null or the default"),
            *self._drift("unknown", "not declared"),
            *([_RESCUED_HINT] if any(each.unknown for each in self.loaded) else []),
            *some([f"skipped {note}" for note in self.skipped]),
            *some([f"waiting {note}" for note in self.waiting]),
            *self.notes,
        ]
        return [f"{self.table}: {self._summary()}", *(f"  {line}" for line in details)]

    def _summary(self) -> str:
        parts = []
        if self.loaded:
            verb = "would load" if self.dry_run else "loaded"
            parts.append(f"{verb} {counted(self.rows, 'row')} from {counted(len(self.loaded), 'file')}")
        if self.removed_rows:
            parts.append(f"{counted(self.removed_rows, 'row')} replaced or deleted")
        if self.bytes_written:
            parts.append(f"wrote {format_bytes(self.bytes_written)} in {counted(self.files_written, 'data file')}")
        if self.held:
            parts.append(f"{counted(len(self.held), 'file')} held")
        version = "" if self.version is None else f" (version {self.version})"
        return (", ".join(parts) or "nothing new") + version

    def _drift(self, kind: str, meaning: str) -> list[str]:
        files: dict[tuple[str, ...], list[str]] = {}
        for each in self.loaded:
            if names := getattr(each, kind):
                files.setdefault(names, []).append(each.name)
        places = {names: paths[0] if len(paths) == 1 else counted(len(paths), "file") for names, paths in files.items()}
        return some([f"{meaning}: {', '.join(some(list(names)))} (in {place})" for names, place in places.items()])
