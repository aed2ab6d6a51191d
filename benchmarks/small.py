"""The tiny runs that most schedules make, through the command and the Python API."""

import itertools

import inputs
from harness import LAKEWRIGHT, Contender, each_way, empty, kept, main, ours, peer, project, race
from inputs import WORK

from lakewright import Project

ROUNDS = 11


def answers():
    root = project("wrong", WORK, columns={"id": "int"}, partiton_by=["id"])
    race(
        "answers",
        Contender("--help", [LAKEWRIGHT, "--help"]),
        ours("a contract error", root, statuses=(2,)),
        rounds=ROUNDS,
    )


def loads():
    with min(inputs.lineitem().iterdir()).open() as source:
        header, *rows = itertools.islice(source, 201)
    for format, job, target in (("delta", "append_delta", "lake/t"), ("iceberg", "append_iceberg", "lake")):
        landing = empty(WORK / "landings/small")
        root = project("small", landing, format=format, columns=inputs.LINEITEM, sort_by=["l_partkey"])
        (landing / "1.csv").write_text(header + "".join(rows[:100]))
        Project(root).ingest("t")
        restore = kept(root / "lake")
        (landing / "2.csv").write_text(header + "".join(rows[100:]))
        race(
            f"100 rows into {format}",
            *each_way(ours("the command", root, prepare=restore)),
            ours("the command, with nothing new", root, prepare=lambda: None),
            peer("a script that appends them", "plain.py", job, root / target, landing / "2.csv", prepare=restore),
            rounds=ROUNDS,
        )


if __name__ == "__main__":
    main({"answers": answers, "loads": loads})
