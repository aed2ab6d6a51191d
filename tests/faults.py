"""One table with work pending for every operation, and ways to break an operation at any storage call."""

import contextlib
import functools
import itertools
import multiprocessing
import os
import shutil
import signal
import sys
import threading
from datetime import timedelta

import deltalake
import pytest
from projects import MERGE, Trial
from pyiceberg.catalog.sql import SqlCatalog

from lakewright import LakewrightError, Project
from lakewright.storage import Folder
from lakewright.tables.delta import state as delta_state

SOAK = bool(os.environ.get("SOAK"))
OPERATIONS = ("ingest", "reload", "replay", "optimize", "migrate", "rollback", "vacuum")
COMMITS = [
    (deltalake.DeltaTable, "create_write_transaction"),
    (deltalake.DeltaTable, "restore"),
    (deltalake.table.TableAlterer, "add_columns"),
    (delta_state, "write_deltalake"),
    (SqlCatalog, "commit_table"),
]
CALLS = [
    *COMMITS,
    *((Folder, name) for name in ("open", "create", "write", "replace", "delete", "list", "stat")),
    (sys.modules[Folder.__module__], "sync"),
    (deltalake.DeltaTable, "__init__"),
    (deltalake.DeltaTable, "create_checkpoint"),
    (SqlCatalog, "load_table"),
]

# Children are forked from a process that has imported the libraries and started none of their threads.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    ["faults", "pandas", "duckdb", "lakewright.tables.iceberg.format", "lakewright.tables.delta.format"]
    + [f"lakewright.operations.{name}" for name in OPERATIONS if name != "reload"]
)


class Scene:
    """Each operation has a project of its own, with its own contract, on one landing folder and one lake."""

    def __init__(self, root, format, mode):
        keys = MERGE if mode == "merge" else {"columns": MERGE["columns"], "partition_by": ["v"]}
        self.t = t = Trial(root / "main", format).declare(**keys, sort_by=["id"], on_change="replace", max_rejected=1)
        head, versions = "id,v,seq,op\n", []
        for name, records in (("a", "1,x,1,U\n2,y,1,U\n3,x,?,U\n"), ("b", "4,x,1,U\n5,y,1,D\n"), ("c", "0,x,1,U\n")):
            versions.append(t.load({f"{name}.csv": head + records}).version)
        t.land({"a.csv": head + "1,y,2,U\n2,y,2,U\n6,x,?,U\n", "d.csv": head + "4,y,3,U\n7,z,1,U\n0,,2,D\n"})
        self.target = versions[1]
        changes = {
            "replay": {"source": {"path": "*", "null_values": ["?"]}},
            "migrate": {"columns": MERGE["columns"] | {"id": "bigint"}, "partition_by": ["op"]},
        }
        self.projects = {
            name: Trial(root / name, format).declare(**t.keys | changes.get(name, {})) for name in OPERATIONS
        }
        for project in self.projects.values():
            (project.root / "lakewright.yaml").write_text("landing: ../main/landing\nlake: ../main/lake\n")
        shutil.copytree(t.root / "lake", t.root / "saved")

    def reset(self):
        shutil.rmtree(self.t.root / "lake")
        shutil.copytree(self.t.root / "saved", self.t.root / "lake")

    def task(self, name):
        return functools.partial(perform, self.projects[name].root, name, self.target)

    def state(self):
        """What readers see: rows and types by the format's own library, open rejects, and the ledger."""
        entries = self.t.snapshot().ledger.entries.select(["name", "rows", "rejected", "hash"]).sort_by("name")
        rejects = [(reject.file, reject.line, reject.raw) for reject in self.t.rejects().rejects]
        return self.t.rows(*MERGE["columns"], "_source_file"), self.t.arrow()["id"].type, rejects, entries.to_pylist()

    def check_sound(self):
        assert [finding for finding in self.t.verify().findings if finding.check != "schema"] == []


def perform(root, name, version):
    project = Project(root)
    if name == "rollback":
        return project.rollback("t", version)
    if name == "vacuum":
        return project.vacuum("t", retention=timedelta(0))
    return project.ingest("t", reload=True) if name == "reload" else getattr(project, name)("t")


@contextlib.contextmanager
def at_each_call(action):
    """Call `action(number, is_after_commit)` before and after every storage and catalog call."""
    numbers, lock = itertools.count(), threading.Lock()

    def point(after_commit):
        with lock:
            number = next(numbers)
        action(number, after_commit)

    def watched(real, is_commit):
        @functools.wraps(real)
        def call(*arguments, **options):
            point(False)
            result = real(*arguments, **options)
            point(is_commit)
            return result

        return call

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in CALLS:
            patch.setattr(owner, name, watched(getattr(owner, name), (owner, name) in COMMITS))
        yield


def survey_points(task):
    """Run the task. Returns how many points it passes, and those just after a commit."""
    seen = {}
    with at_each_call(seen.__setitem__):
        task()
    return len(seen), [number for number, after_commit in seen.items() if after_commit]


def fail_at(task, point):
    """Returns whether the task reported the failure."""

    def fail(number, _):
        if number == point:
            raise OSError(5, "injected failure")

    with at_each_call(fail):
        try:
            task()
        except LakewrightError:
            return True
    return False


def _die_at(task, point):
    with at_each_call(lambda number, _: number == point and os.kill(os.getpid(), signal.SIGKILL)):
        task()


def kill_at(task, point):
    """Returns whether the process was killed."""
    (child := processes.Process(target=_die_at, args=(task, point))).start()
    return _was_killed(child)


def kill_after(task, seconds):
    (child := processes.Process(target=task)).start()
    child.join(seconds)
    child.kill()
    return _was_killed(child)


def _was_killed(child):
    child.join(120)
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


def land_and_load(root, number):
    """One of several writers, each of which lands and loads three files and then tidies up."""
    for file in range(3):
        part = root / f"landing/{number}-{file}.part"
        part.write_text(f"id,v,seq,op\n{file},x,{number},U\n{100 + 10 * number + file},y,1,U\n")
        part.rename(part.with_suffix(".csv"))
        assert not Project(root).ingest("t").needs_attention
    perform(root, "optimize" if number % 2 else "vacuum", None)
