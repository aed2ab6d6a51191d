"""A task's error, carried through the JVM to the driver without its secrets."""

from __future__ import annotations

import contextlib
import json
import re
import traceback
from collections.abc import Callable, Iterator

from lakewright import errors
from lakewright.spark_session import root_cause

_MARK = "lakewright task failed: "
_CARRIED = re.compile(f"{_MARK}(\\[.*\\])")


@contextlib.contextmanager
def carried(redact: Callable[[str], str]) -> Iterator[None]:
    """In a task. It still fails, so that Spark tries it again."""
    try:
        yield
    except Exception as error:
        if isinstance(error, errors.LakewrightError | OSError):
            kind, text = "OSError" if isinstance(error, OSError) else type(error).__name__, str(error)
        else:
            kind, text = "", "".join(traceback.format_exception(error))
        raise RuntimeError(_MARK + json.dumps([kind, redact(text)])) from None


def revive(trace: str) -> Exception:
    """In the driver: the error that a failed job stands for."""
    if found := _CARRIED.search(trace):
        kind, text = json.loads(found[1])
        error: Exception = {**vars(errors), "OSError": OSError}.get(kind, RuntimeError)(text)
        return error
    if missing := re.search(r"No module named '[\w.]+'|Cannot run program \"[^\"]+\"", trace):
        return errors.UsageError(
            f"Spark's workers cannot run Lakewright: {missing[0]}. Install it for the Python that the executors use, "
            "or set PYSPARK_PYTHON to one that has it."
        )
    return errors.StorageError(
        f"Spark gave up: {root_cause(trace)}. The table holds only whole, finished steps. "
        "See Spark's log for the rest, and run again."
    )
