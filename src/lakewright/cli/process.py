"""Settings that suit a process of our own, and not that of a caller of the Python API."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys

from lakewright.allocator import keep_freed_pages


def claim_process() -> None:
    # A load makes few reference cycles, and collecting during imports costs a tenth of a small run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # numpy starts a thread per core for linear algebra, which nothing here uses.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    keep_freed_pages()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def warm_up() -> None:
    """Arrow imports pandas, if it is installed, the first time it sees a Python list: longer than a small load takes.

    It asks only once, unless pandas is really needed later.
    """
    if "pyarrow" not in sys.modules and "pandas" not in sys.modules:
        sys.meta_path.insert(0, finder := _WithoutPandas())
        try:
            import pyarrow

            pyarrow.array([])
        finally:
            sys.meta_path.remove(finder)


class _WithoutPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)
