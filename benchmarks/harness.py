"""Time whole processes, in turn, and report medians."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import yaml
from inputs import WORK

ROUNDS = int(os.environ.get("BENCH_ROUNDS", "3"))
LAKEWRIGHT = str(Path(sys.executable).with_name("lakewright"))
PEERS = Path(__file__).parent / "peers"
CALLERS = Path(__file__).parent / "callers"

# A child's peak memory starts at its parent's, so a small process stands between this one and what is measured.
_MEASURE = """
import os, subprocess, sys, time
start, cap_pages = time.perf_counter(), int(sys.argv[2]) * 2**20 // os.sysconf("SC_PAGE_SIZE")
child = subprocess.Popen(sys.argv[3:])
while not (ended := os.wait4(child.pid, os.WNOHANG if cap_pages else 0))[0]:
    with open(f"/proc/{child.pid}/statm") as file:
        if int(file.read().split()[1]) > cap_pages:
            child.kill()
            sys.exit("killed at the memory cap")
    time.sleep(0.01)
_, status, used = ended
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu: float
    peak_mb: float
    written_mb: float = 0


@dataclass(frozen=True)
class Contender:
    name: str
    command: list
    prepare: Callable = lambda: None
    """Runs before each timing, outside it."""
    output: Path | None = None
    """The folder whose Parquet files count as written."""
    statuses: tuple = (0,)
    cap_mb: int = 0
    """Resident memory beyond which the process is killed, as a container would do."""


def run(contender):
    contender.prepare()
    os.sync()
    time.sleep(0.05)
    with tempfile.NamedTemporaryFile("r") as figures:
        command = map(str, [sys.executable, "-S", "-c", _MEASURE, figures.name, contender.cap_mb, *contender.command])
        done = subprocess.run(list(command), capture_output=True, text=True, check=False)
        if done.returncode not in contender.statuses:
            raise SystemExit(f"{contender.name} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
        seconds, cpu, peak_kb = map(float, figures.read().split())
    files = contender.output.rglob("*.parquet") if contender.output else ()
    return Timing(seconds, cpu, peak_kb / 1024, sum(file.stat().st_size for file in files) / 1e6)


def race(title, *contenders, rounds=ROUNDS):
    """Run the contenders in turn and print a row for each. A ratio is its time over the first one's, per round."""
    timings = [[run(contender) for contender in contenders] for _ in range(rounds)]
    print(f"\n{title}\n| | seconds | CPU s | peak MB | written MB | ratio |\n|---|--:|--:|--:|--:|--:|")
    for number, contender in enumerate(contenders):
        median = {name: statistics.median(vars(each[number])[name] for each in timings) for name in vars(timings[0][0])}
        ratio = statistics.median(each[number].seconds / each[0].seconds for each in timings)
        figures = "{seconds:.2f} | {cpu:.1f} | {peak_mb:.0f} | {written_mb:.1f}".format(**median)
        print(f"| {contender.name} | {figures} | {ratio:.2f} |", flush=True)
    return timings


def empty(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def project(name, landing, settings=None, **contract):
    """A fresh project under the work folder, whose table `t` takes every file in `landing`."""
    root = empty(WORK / "projects" / name)
    (root / "assets").mkdir()
    (root / "assets/t.yaml").write_text(yaml.safe_dump({"source": {"path": "**/*"}} | contract, sort_keys=False))
    (root / "lakewright.yaml").write_text(yaml.safe_dump({"landing": str(landing), **(settings or {})}))
    return root


def ours(name, root, *arguments, prepare=None, statuses=(0,)):
    """The command in a project. Unless told otherwise, each timing starts from an empty lake."""
    command = [LAKEWRIGHT, *(arguments or ["ingest"]), "--project", root]
    return Contender(name, command, prepare or (lambda: empty(root / "lake")), root / "lake", statuses)


def each_way(contender):
    """One of `ours`, and the same work through the Python API and, where it has a part there, through Dagster."""
    _, *arguments, _, root = contender.command
    callers = {"Python API": "in_python.py"} | (
        {"Dagster": "in_dagster.py"} if arguments[0] in ("ingest", "optimize") else {}
    )
    return [contender] + [
        replace(contender, name=name, command=[sys.executable, CALLERS / script, root, *arguments])
        for name, script in callers.items()
    ]


def peer(name, script, *arguments, prepare=None):
    """A script in peers/, which gets its output folder and then the arguments."""
    output = WORK / "peer"
    return Contender(
        name, [sys.executable, PEERS / script, output, *arguments], prepare or (lambda: empty(output)), output
    )


def kept(folder):
    """A function that puts the folder back as it is now. Files are linked, since data files never change."""
    saved = folder.with_name(f"{folder.name}.saved")

    def copy(source, target):
        shutil.rmtree(target, ignore_errors=True)
        link = lambda old, new: os.link(old, new) if old.endswith(".parquet") else shutil.copy2(old, new)  # noqa: E731
        shutil.copytree(source, target, copy_function=link)

    copy(folder, saved)
    return lambda: copy(saved, folder)


def main(sections):
    """Run the sections named on the command line, or all of them."""
    for name in sys.argv[1:] or sections:
        sections[name]()
