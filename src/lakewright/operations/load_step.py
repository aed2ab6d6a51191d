"""Load some landing files in one commit."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from lakewright.conform.rows import Conformer
from lakewright.contract import Contract
from lakewright.engines.delivery import Delivery, Reading
from lakewright.engines.protocol import Engine
from lakewright.layout.model import Layout
from lakewright.operations.admission import Verdicts, admit, readmit
from lakewright.operations.loads import Loaded, LoadReport
from lakewright.operations.merge import SUPERSEDED_FOREIGN, find_setbacks
from lakewright.operations.publish import LAST_DELIVERY, Bookkeeping, Published, Staging, publish, stage
from lakewright.operations.report import some
from lakewright.operations.survey import FileNote, Job, Survey, entries_by_path
from lakewright.storage import Folder
from lakewright.tables.ledger import Entry
from lakewright.tables.protocol import Snapshot, Table

_WORTH_RECORDING = 256 << 20
"""Files that were only touched get a commit of their own once hashing them on every run costs this many bytes."""
_COST_PER_FILE = 256 << 10


@dataclass(frozen=True)
class Step:
    survey: Survey
    whole: bool = False
    """All or nothing: the files are the table's whole content, so one that is held stops the rest."""
    dropping: Sequence[Entry] = ()
    """Deliveries that leave the table and the ledger."""
    facts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Loader:
    contract: Contract
    table: Table
    landing: Folder
    engine: Engine
    conformer: Conformer
    dry_run: bool

    def load(self, step: Step, snapshot: Snapshot | None, layout: Layout) -> LoadReport:
        """Raises ConflictError if another run came first with the same files."""
        jobs, loaded_at = step.survey.jobs, datetime.now(UTC)
        verdicts, staging = self._stage(step, snapshot, layout, loaded_at)
        with staging:
            read = [(job, staging.readings[job.name]) for job in jobs]
            hashes = {job.name: reading.hash for job, reading in read}
            staging.forget(verdicts.held | verdicts.skipped)
            if not (step.whole and verdicts.held) and (screened := self._screen(step, staging, snapshot)):
                verdicts.held |= screened
                verdicts.held |= readmit(self.contract, snapshot.ledger if snapshot else None, read, verdicts)
                verdicts.skipped = {name: why for name, why in verdicts.skipped.items() if name not in verdicts.held}
                staging.withdraw({name: why for name, why in verdicts.held.items() if name in staging.readings})
            held = (*step.survey.held, *_notes(jobs, verdicts.held))
            if step.whole and held:
                note = "The table stays as it is until no file is held."
                return LoadReport(self.contract.name, held=held, expectations=staging.expectations, notes=(note,))
            taken = [job for job in jobs if job.name not in verdicts.held]
            entries = [self._entry(job, hashes[job.name], staging.readings.get(job.name), loaded_at) for job in taken]
            loaded = tuple(
                Loaded.of(job.name, staging.readings[job.name], bool(job.replaces))
                for job in taken
                if job.name in staging.readings
            )
            published = Published()
            if snapshot and not self.dry_run and (entries or step.dropping or _worth_recording(step, snapshot)):
                published = publish(
                    self.table, snapshot, staging, self._books(step, snapshot, taken, entries, loaded_at)
                )
        report = LoadReport.of(staging, published, loaded)
        notes = some([f"the rows of {entry.name} leave the table" for entry in step.dropping])
        return dataclasses.replace(report, notes=tuple(notes), held=held, skipped=_notes(jobs, verdicts.skipped))

    def _stage(self, step: Step, snapshot: Snapshot | None, layout: Layout, at: datetime) -> tuple[Verdicts, Staging]:
        jobs, verdicts = step.survey.jobs, Verdicts()

        def judge(readings: list[Reading]) -> list[int]:
            nonlocal verdicts
            verdicts = admit(
                self.contract, snapshot.ledger if snapshot else None, list(zip(jobs, readings, strict=True))
            )
            refused = verdicts.held | verdicts.skipped
            return [number for number, job in enumerate(jobs) if job.name in refused or (step.whole and verdicts.held)]

        sources = {
            job.name: Delivery(self.conformer, layout, job.name, job.file.path, at, self.landing, job.file)
            for job in jobs
        }
        staging = stage(self.contract, self.engine, layout, sources, judge)
        return verdicts, staging

    def _screen(self, step: Step, staging: Staging, snapshot: Snapshot | None) -> dict[str, str]:
        """Hold the deliveries that only their staged rows show to be unfit."""
        held = staging.screen()
        changed = [job.name for job in step.survey.jobs if job.replaces and job.name in staging.readings]
        # A rebuild brings back whatever was superseded, unless it was another writer's.
        final = snapshot and (not step.whole or snapshot.ledger.facts.get(SUPERSEDED_FOREIGN))
        if self.contract.mode == "merge" and snapshot and changed and final:
            staged, memory = (staging.files, staging.deletes), self.engine.memory_limit
            staging.withdraw(
                setbacks := find_setbacks(self.contract, snapshot, staging.layout, staged, changed, memory)
            )
            held |= setbacks
        return held

    def _entry(self, job: Job, content_hash: str, reading: Reading | None, loaded_at: datetime) -> Entry:
        """Without a reading, the file is a duplicate that is skipped."""
        path, size, mtime_ns = job.file
        counts = reading or Reading()
        return Entry(
            name=job.name,
            path=path,
            delivery=job.delivery,
            state="loaded" if reading else "skipped",
            size=size,
            mtime_ns=mtime_ns,
            hash=content_hash,
            records=counts.rows + counts.rejected,
            rows=counts.rows,
            rejected=counts.rejected,
            rejects=counts.rejects,
            undeclared=counts.undeclared,
            loaded_at=loaded_at,
        )

    def _books(
        self, step: Step, snapshot: Snapshot, jobs: list[Job], entries: list[Entry], at: datetime
    ) -> Bookkeeping:
        paths = [each.path for each in (*entries, *step.survey.touched)]
        hashes = [entry.hash for entry in entries]

        def premise(of: Snapshot) -> object:
            if step.whole:
                return of.ledger.entries.sort_by("name")
            return entries_by_path(of.ledger, paths), {entry.name for entry in of.ledger.find("hash", hashes)}

        leaving = [job.name for job in jobs if job.replaces] + [entry.name for entry in step.dropping]
        superseded = [entry.name for job in jobs for entry in job.earlier if entry.delivery > job.delivery]
        arrived = any(not job.replaces or job.replaces.hash != e.hash for job, e in zip(jobs, entries, strict=True))
        return Bookkeeping(
            "ingest",
            record=[*entries, *step.survey.touched],
            still_right=lambda current: premise(current) == premise(snapshot),
            leaving=[*leaving, None] if self.contract.mode == "replace" else leaving,
            forget=[*superseded, *(entry.name for entry in step.dropping)],
            rebuilds=step.whole,
            facts={**step.facts, **({LAST_DELIVERY: at.isoformat()} if arrived else {})},
            summary={
                "files": len(entries),
                "rows": sum(entry.rows for entry in entries),
                "rejected": sum(entry.rejected for entry in entries),
            },
        )


def _notes(jobs: Sequence[Job], reasons: Mapping[str, str]) -> tuple[FileNote, ...]:
    return tuple(FileNote(job.file.path, reasons[job.name]) for job in jobs if job.name in reasons)


def _worth_recording(step: Step, snapshot: Snapshot) -> bool:
    """Whether a step that loaded nothing should commit all the same."""
    ends_something = any(value is None and snapshot.ledger.facts.get(name) for name, value in step.facts.items())
    return (
        ends_something
        or snapshot.disturbance is not None
        or sum(entry.size + _COST_PER_FILE for entry in step.survey.touched) > _WORTH_RECORDING
    )
