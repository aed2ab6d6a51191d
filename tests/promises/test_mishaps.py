"""Each mishap gives one clear message, changes nothing, and leaves nothing that the next run trips over."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys

import pytest
from faults import SOAK, at_each_call
from requirements import require
from servers import s3_server

from lakewright import StorageError
from lakewright.engines import local
from lakewright.landing import limits

INTERRUPTED = """
import os, sys
from lakewright.cli import main
from lakewright.layout.audit import Auditor
real, number = Auditor.audit, int(sys.argv.pop(1))
Auditor.audit = lambda *arguments: (os.kill(os.getpid(), number), __import__("time").sleep(0.3), real(*arguments))[2]
main()
"""


@pytest.fixture
def pending(t):
    t.declare(max_rejected=1).load({"a.csv": "id\n1\n"})
    return t.land({"b.csv": "id\nx\n" + "\n".join(map(str, random.Random(0).sample(range(1 << 30), 50_000)))})


def fails_cleanly(t, *command, **options):
    scratch = t.root / "scratch"
    scratch.mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    done = subprocess.run([*command, "ingest"], cwd=t.root, capture_output=True, text=True, env=environment, **options)
    assert (done.returncode, len(done.stderr.splitlines()), done.stderr[:6]) == (1, 1, "error:"), done.stderr
    assert (t.ids(), t.strays(), list(scratch.iterdir())) == ([1], set(), [])
    assert t.ingest().rows == 50_000
    return done.stderr


def test_a_disk_that_takes_no_more(pending):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    assert "free space" in fails_cleanly(pending, sys.executable, "-m", "lakewright", preexec_fn=limit)


def test_a_read_only_lake(pending):
    as_user = []
    if os.geteuid() == 0:
        as_user = [
            require(shutil.which("setpriv"), "setpriv, to hold root to file modes"),
            "--bounding-set=-dac_override",
        ]
    script = 'chmod -R a-w lake; "$@"; status=$?; chmod -R u+w lake; exit $status'
    assert "ermission" in fails_cleanly(pending, "sh", "-c", script, "sh", *as_user, sys.executable, "-m", "lakewright")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption(pending, number):
    assert "interrupted" in fails_cleanly(pending, sys.executable, "-c", INTERRUPTED, str(int(number)))


@pytest.mark.parametrize("change", ["id\n7\n", "id\n" + "8\n" * 900, None], ids=["shrinks", "changes", "vanishes"])
def test_a_landing_file_that_changes_during_the_read_is_never_loaded_in_part(delta, change, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 256)
    monkeypatch.setattr(local, "usable_cores", lambda: 1)
    add, changes = local._Sink.add, [{"a.csv": change}]
    monkeypatch.setattr(local._Sink, "add", lambda *arguments: (changes and delta.land(changes.pop()), add(*arguments)))
    report = delta.load({"a.csv": "id\n" + "1\n" * 900})
    if change is None:
        assert delta.ids() == [1] * 900
    else:
        assert ("changed while it was read" in report.held[0].reason, delta.ids()) == (True, [])
        assert delta.ingest().rows == len(change.split()) - 1


def test_a_landing_file_that_vanishes_before_the_read_stops_no_other(delta, monkeypatch):
    stage = local.LocalEngine.stage
    monkeypatch.setattr(local.LocalEngine, "stage", lambda *each: (delta.land({"a.csv": None}), stage(*each))[1])
    report = delta.load({"a.csv": "id\n1\n", "b.csv": "id\n2\n"})
    assert ("vanished" in report.held[0].reason, delta.ids()) == (True, [2])


@pytest.mark.skipif(not SOAK, reason="waits for the clients' retries to run out; part of `make soak`")
def test_an_object_store_that_restarts(delta):
    with s3_server() as s3:
        settings = {"lake": s3.new_bucket(), "storage_options": s3.options}
        (delta.root / "lakewright.yaml").write_text(repr(settings))
        delta.load({"a.csv": "id\n1\n"})
        with at_each_call(lambda number, _: number == 16 and s3.stop()), pytest.raises(StorageError) as caught:
            delta.load({"b.csv": "id\n2\n"})
        assert s3.options["aws_secret_access_key"] not in str(caught.value)
        s3.start()
        delta.ingest()
        assert sorted(delta.read()["id"].to_pylist()) == [1, 2]
        delta.sound()
