"""What a message tells a person to do works, and what was not done is said."""

import gzip
import re
import shlex

import pytest

from lakewright.cli import run


def test_dismiss_says_that_loaded_rows_stay(delta):
    delta.load({"a.csv": "id\n1\n2\n", "b.csv": "wrong\nfile\n"})
    assert delta.dismiss(["b.csv"]).lines() == ["t: dismissed 1 file"]
    assert delta.dismiss(["*.csv"]).lines() == [
        "t: dismissed 0 files",
        "  a.csv: what was loaded from it stays (2 rows); a correction or `rollback` takes it out",
        "  b.csv: was dismissed already",
    ]


def test_rollback_names_the_files_that_come_back_and_counts_as_status_does(t):
    t.declare(on_change="replace").land({"x.csv": "wrong\n"}).dismiss(["x.csv"])
    version = t.load({"a.csv": "id\n1\n", "b.csv": "id\n2\n"}).version
    t.load({"b.csv": "id\n3\n", "c.csv": "id\n4\n"})
    report, status = t.rollback(version), t.status()
    assert report.undone == status.ready == ("b.csv", "c.csv")
    assert report.deliveries == status.deliveries == 2


@pytest.mark.parametrize(
    ("name", "data", "can_skip"),
    [
        ("a (1).csv", b"id\n1\n", True),
        ("a.csv.gz", gzip.compress(b"id\n1\n", mtime=0), False),
        ("c.csv", b"id\n2\n", False),
    ],
    ids=["copy", "packed copy", "copy of a dismissed file"],
)
def test_a_duplicate_is_offered_only_remedies_that_work(delta, name, data, can_skip):
    delta.land({"b.csv": "id\n2\n"}).dismiss(["b.csv"])
    delta.load({"a.csv": "id\n1\n"})
    [note] = delta.load({name: data}).held
    assert ("on_duplicate: skip" in note.reason) == can_skip
    assert bool(delta.declare(on_duplicate="skip").ingest(dry_run=True).held) != can_skip
    command = re.search("`lakewright (.*?)`", note.reason)[1]
    assert run([*shlex.split(command), "--project", str(delta.root)]) == 0
    assert delta.declare(on_duplicate=None).ingest().held == ()
