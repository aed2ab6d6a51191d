"""What the command prints: lines for a person or a log, a progress bar on a terminal, or one JSON document."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from lakewright.cli.progress import Bar
from lakewright.errors import LakewrightError, UsageError

if TYPE_CHECKING:
    from lakewright.operations.report import Report

ATTENTION = 3
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"good": 32, "attention": 33, "bad": 31}


def status_of(error: LakewrightError) -> int:
    return 2 if isinstance(error, UsageError) else 1


def explained(error: Exception) -> LakewrightError:
    """Any other error is a fault of ours. Its traceback shows with LAKEWRIGHT_DEBUG=1."""
    if isinstance(error, LakewrightError):
        return error
    if os.environ.get("LAKEWRIGHT_DEBUG") or isinstance(error, BrokenPipeError):
        raise error
    return LakewrightError(
        f"unexpected {type(error).__name__}: {error}. The table holds only whole, finished steps. "
        "This is a fault in Lakewright: run again with LAKEWRIGHT_DEBUG=1, and report what it prints."
    )


def printable(text: str) -> str:
    """Users' text with no character that a terminal or a log would act on."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


class Output:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.document: dict[str, Any] = {}
        self.bar: Bar | None = None

    def report(self, report: Report, lift: Sequence[str] = ()) -> None:
        if not self.as_json:
            self.lines(report.lines(), "attention" if report.needs_attention else "good")
            return
        fields = self.plain(report) | {"needs_attention": report.needs_attention}
        for name in lift:
            self.document.setdefault(name, []).extend(fields.pop(name))
        self.document.setdefault("tables", []).append(fields)

    def error(self, error: LakewrightError, table: str | None = None) -> None:
        message = str(error)
        if self.as_json:
            entry = {"table": table, "kind": type(error).__name__, "message": message, "retryable": error.retryable}
            self.document.setdefault("errors", []).append(entry)
        named = table is None or isinstance(error, UsageError) or message.startswith(f"{table}:")
        self.lines(f"error: {'' if named else f'{table}: '}{message}".split("\n"), "bad", sys.stderr)

    def lines(self, lines: Sequence[str], tone: str | None = None, stream: Any = None) -> None:
        stream, lines = stream or sys.stdout, list(map(printable, lines))
        if tone and lines and stream.isatty() and "NO_COLOR" not in os.environ:
            head, colon, rest = lines[0].partition(":")
            lines[0] = f"\x1b[1;{_COLOURS[tone]}m{head}\x1b[0m{colon}{rest}"
        print(*lines, sep="\n", file=stream, flush=True)

    @staticmethod
    def plain(value: object) -> Any:
        """A report as JSON's own types."""
        import msgspec

        return msgspec.to_builtins(value, enc_hook=str, str_keys=True)

    def finish(self) -> None:
        if self.as_json and self.document:
            import json

            print(json.dumps(self.document, default=str), flush=True)

    @contextlib.contextmanager
    def working(self, table: str) -> Iterator[None]:
        with Bar(printable(table)) if sys.stderr.isatty() else contextlib.nullcontext() as self.bar:
            yield

    def start(self, task: str, total: int) -> None:
        if self.bar:
            self.bar.start(task, total)

    def advance(self, amount: int) -> None:
        if self.bar:
            self.bar.advance(amount)

    def note(self, text: str) -> None:
        with self.bar.cleared() if self.bar else contextlib.nullcontext():
            self.lines([text], stream=sys.stderr)
