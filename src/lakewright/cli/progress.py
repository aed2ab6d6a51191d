"""A one-line progress bar on standard error. It appears only once the work has taken a moment."""

from __future__ import annotations

import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Iterator

from lakewright.contract.units import format_bytes

_INTERVAL = 0.25
_WIDTH = 24


class Bar:
    def __init__(self, label: str) -> None:
        self.label, self.task = label, "working"
        self.done = self.total = 0
        self.began = time.monotonic()
        self.lock, self.finished = threading.Lock(), threading.Event()

    def __enter__(self) -> Bar:
        threading.Thread(target=self._draw_until_finished, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self.cleared():
            self.finished.set()

    def start(self, task: str, total: int) -> None:
        with self.lock:
            self.task, self.total, self.done = task, total, 0

    def advance(self, amount: int) -> None:
        with self.lock:
            self.done += amount

    @contextlib.contextmanager
    def cleared(self) -> Iterator[None]:
        with self.lock:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            yield

    def _draw_until_finished(self) -> None:
        while not self.finished.wait(_INTERVAL):
            with self.lock:
                filled = _WIDTH * min(self.done, self.total) // max(self.total, 1)
                bar = f" [{'#' * filled:-<{_WIDTH}}] {format_bytes(self.done)} of {format_bytes(self.total)}"
                line = f"{self.label}: {self.task}{bar if self.total else ''}, {time.monotonic() - self.began:.0f} s"
                if not self.finished.is_set():
                    print(
                        f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}", end="", file=sys.stderr, flush=True
                    )
