"""Racing operations all finish, and leave what they would have left one after the other."""

import functools
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from faults import OPERATIONS, SOAK, Scene, at_each_call, land_and_load, processes, survey_points
from projects import MERGE

from lakewright import UsageError
from lakewright.tables.iceberg.state import IcebergState

PAIRS = [
    (format, mode, *pair)
    for format in ("delta", "iceberg")
    for mode in ("append", "merge")
    for pair in itertools.product(OPERATIONS, repeat=2)
]


@pytest.fixture(autouse=True)
def unshared_locks(monkeypatch):
    """In Python 3.11 all instances share a `cached_property`'s lock, which an operation that we halt may hold."""

    def get(self, instance, _=None):
        return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))

    monkeypatch.setattr(functools.cached_property, "__get__", get)


def finishes(task):
    """A refusal is an ending too: an old contract after a migration, or a version that vacuum has expired."""
    try:
        task()
    except UsageError:
        return False
    return True


REBUILDS = [pair for pair in PAIRS if pair[1] == "merge" and set(pair[2:]) == {"reload", "ingest"}]
"""Always run: a rebuild must keep the deletes of a load that gets in between."""
SAMPLE = sorted({*REBUILDS, *random.Random(8).sample(PAIRS, 20)})


@pytest.mark.parametrize(("format", "mode", "one", "other"), PAIRS if SOAK else SAMPLE)
def test_a_pair_equals_some_serial_order(tmp_path, format, mode, one, other):
    scene, rng = Scene(tmp_path, format, mode), random.Random(format + mode + one + other)
    first, second = scene.task(one), scene.task(other)
    count, after_commits = survey_points(first)
    serial = [([True, finishes(second)], scene.state())]
    scene.reset()
    second()
    serial.append(([finishes(first), True], scene.state()))

    def interleave(point):
        """The second operation runs from start to end while the first one stands at a storage call."""
        ended = []

        def interrupt(number, _):
            if number == point:
                with ThreadPoolExecutor(1) as pool:
                    ended.append(pool.submit(finishes, second).result())

        with at_each_call(interrupt):
            return [finishes(first), *ended]

    def race(_):
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(finishes, (first, second)))

    points = [after_commits[0] - 1, *rng.sample(range(after_commits[0]), 4 if SOAK else 1)]
    for run, point in [*((interleave, point) for point in points), (race, count)]:
        scene.reset()
        assert (run(point), scene.state()) in serial, point
        scene.check_sound()


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("format", ["delta", "iceberg"] if SOAK else ["iceberg"])
def test_a_load_and_a_vacuum_that_overtake_an_operation_do_not_make_it_fail(tmp_path, format, name):
    """They delete the files of the version that it is reading, in Iceberg the metadata too."""
    scene = Scene(tmp_path, format, "append")
    task = scene.task(name)
    before_commit = range(survey_points(task)[1][0])

    def overtake(number, _):
        if number == point:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(lambda: [finishes(scene.task(other)) for other in ("ingest", "vacuum")]).result()

    for point in before_commit if SOAK else random.Random(name).sample(before_commit, 4):
        scene.reset()
        with at_each_call(overtake):
            assert finishes(task) or name == "rollback", point
        scene.check_sound()


def test_two_vacuums_that_expire_the_same_snapshots_both_finish(tmp_path, monkeypatch):
    scene, real = Scene(tmp_path, "iceberg", "append"), IcebergState.expire

    def second_first(state, horizon):
        monkeypatch.setattr(IcebergState, "expire", real)
        scene.task("vacuum")()
        real(state, horizon)

    before = scene.state()
    monkeypatch.setattr(IcebergState, "expire", second_first)
    scene.task("vacuum")()
    assert (scene.state(), len(scene.t.library().snapshots())) == (before, 2)
    scene.check_sound()


@pytest.mark.parametrize("mode", ["append", "merge"])
@pytest.mark.parametrize("round_", range(5 if SOAK else 1))
def test_eight_writers_from_the_very_first_run(t, mode, round_):
    t.declare(**MERGE if mode == "merge" else {"columns": MERGE["columns"]})
    writers = [processes.Process(target=land_and_load, args=(t.root, number)) for number in range(8)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join(300)
    assert [writer.exitcode for writer in writers] == [0] * 8
    shared = [[file, number] for file in range(3) for number in (range(8) if mode == "append" else [7])]
    own = [[100 + 10 * number + file, 1] for number in range(8) for file in range(3)]
    assert sorted(t.rows("id", "seq")) == shared + own
    t.sound()
