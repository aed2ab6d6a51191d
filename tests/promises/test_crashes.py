"""After a failure or a kill, readers see the state before or after, and the next run finishes the job."""

import os
import random
import time

import pytest
from faults import OPERATIONS, SOAK, Scene, fail_at, kill_after, kill_at, survey_points

WORK = [(name, "append") for name in OPERATIONS] + [(name, "merge") for name in OPERATIONS[: None if SOAK else 2]]
pytestmark = [pytest.mark.parametrize("format", ["delta", "iceberg"]), pytest.mark.parametrize(("name", "mode"), WORK)]


class Attempts:
    def __init__(self, tmp_path, format, name, mode):
        self.scene, self.random = Scene(tmp_path, format, mode), random.Random(f"{format}{name}{mode}")
        self.task, self.before = self.scene.task(name), self.scene.state()
        start = time.monotonic()
        self.count, self.after_commits = survey_points(self.task)
        self.seconds, self.after = time.monotonic() - start, self.scene.state()
        assert self.after_commits
        assert self.before != self.after or name in ("optimize", "vacuum")

    def points(self, quick, long):
        return [*self.after_commits, *self.random.sample(range(self.count), min(long if SOAK else quick, self.count))]

    def survives(self, disturb, argument):
        self.scene.reset()
        disturbed = disturb(self.task, argument)
        assert self.scene.state() in ((self.before, self.after) if disturbed else (self.after,)), argument
        self.task()
        assert self.scene.state() == self.after, argument
        self.scene.check_sound()
        return disturbed

    def check_vacuum_finds_what_is_left(self):
        t = self.scene.t
        for path in t.folder.rglob("*"):
            os.utime(path, (time.time() - 2 * 86_400,) * 2)
        self.scene.task("vacuum")()
        assert t.strays() == set()


def test_a_failed_storage_or_catalog_call(tmp_path, format, name, mode):
    attempts = Attempts(tmp_path, format, name, mode)
    for point in attempts.points(quick=3, long=1000):
        attempts.survives(fail_at, point)


def test_a_kill(tmp_path, format, name, mode, record_property):
    attempts = Attempts(tmp_path, format, name, mode)
    kills = sum(attempts.survives(kill_at, point) for point in attempts.points(quick=1, long=30))
    for _ in range(15 if SOAK else 1):
        kills += attempts.survives(kill_after, attempts.random.uniform(0, 1.5 * attempts.seconds))
    kills += attempts.survives(kill_at, attempts.after_commits[0] - 1)
    attempts.check_vacuum_finds_what_is_left()
    record_property("kills", kills)
    assert kills
