"""The Spark engine beside Spark's own job, each in a fresh JVM on all of this machine's cores.

Only the seconds and the megabytes written compare: the JVM and its workers are no children that the harness waits for,
so the CPU and memory columns show the driver's Python alone.
"""

from harness import main, ours, race
from load import EVENTS, LINEITEM


def load(workload):
    race(
        f"{workload.name} on Spark",
        ours("Lakewright, Spark engine", workload.project("spark"), "ingest", "--engine", "spark"),
        workload.peer("Spark's own job", "spark_delta.py"),
    )


if __name__ == "__main__":
    main({"lineitem": lambda: load(LINEITEM), "events": lambda: load(EVENTS)})
