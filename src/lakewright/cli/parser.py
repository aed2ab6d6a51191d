"""The commands and their options."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from datetime import date, datetime
from typing import Any, NoReturn

from lakewright.cli import authoring, commands
from lakewright.contract.units import parse_bytes, parse_duration
from lakewright.errors import UsageError

_EXIT_STATUS = "Exit status: 0 all is well, 1 failed, 2 wrong call or contract, 3 finished but needs a person."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message.rstrip('.')}. See `{self.prog} --help`.")


def _explaining(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def _parse_moment(text: str) -> date:
    try:
        return date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a date such as 2026-03-04, or an hour such as 2026-03-04T10") from None


def build_parser() -> argparse.ArgumentParser:
    common = _Parser(add_help=False, argument_default=argparse.SUPPRESS)
    common.add_argument("--project", metavar="DIR", help="the project's folder (default: the current one)")
    common.add_argument("--json", action="store_true", help="print one JSON document")
    working = _Parser(add_help=False)
    working.add_argument("--engine", choices=["local", "spark"], help="where the work runs")
    working.add_argument("--memory-limit", type=_explaining(parse_bytes), metavar="SIZE", help="such as 2GB")
    trying = _Parser(add_help=False)
    trying.add_argument("--dry-run", action="store_true", help="say what would happen, and change nothing")
    parser = _Parser(
        "lakewright",
        description="Landing files into sorted zstd Parquet in Delta and Iceberg tables, exactly once and checked.",
        epilog=_EXIT_STATUS,
        parents=[common],
    )
    parser.add_argument("--version", dest="show_version", action="store_true", help="print the version")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str, tables: str | int | None, *parents: _Parser) -> Any:
        """Add a command, and return the function that adds its options."""
        each = subparsers.add_parser(name, help=summary, description=summary, parents=[common, *parents])
        each.set_defaults(handler=getattr(authoring if hasattr(authoring, name) else commands, name))
        if tables:
            each.add_argument("tables", metavar="TABLE", nargs=tables, help="default: all" if tables == "*" else None)
        return each.add_argument

    option = command("ingest", "load new landing files", "*", working, trying)
    option("--from", dest="start", type=_explaining(_parse_moment), metavar="DATE", help="the first delivery date")
    option("--to", dest="end", type=_explaining(_parse_moment), metavar="DATE", help="the last delivery date")
    option("--reload", action="store_true", help="swap the rows of the selected files for a fresh read")
    option = command("rejects", "list and group the open rejects", "*")
    option("--limit", type=int, metavar="N", help="list only the first N")
    command("replay", "read rejects again under today's contract", "*", working)
    option = command("dismiss", "record landing files as dealt with, unread", 1)
    option("paths", metavar="PATH", nargs="+", help="a file, folder or glob under landing/")
    option("--rejects", action="store_true", help="close and erase their rejects instead")
    command("adopt", "take over an existing Delta or Iceberg table", "+")
    command("status", "tables, waiting and held files, overdue deliveries, health", "*")
    command("history", "loads and their files", "*")
    option = command("verify", "check tables against contract, ledger and statistics", "*", working)
    option("--deep", action="store_true", help="compare values with the landing files too")
    command("optimize", "compact and sort what needs it", "*", working, trying)
    option = command("vacuum", "expire old versions and delete unreferenced files", "*", trying)
    option("--retention", type=_explaining(parse_duration), metavar="AGE", help="such as 7d (default: the contract's)")
    command("migrate", "apply a contract change that ingest will not apply alone", "*", working, trying)
    option = command("rollback", "restore rows, rejects and ledger of an earlier version", 1)
    option("--to", dest="version", type=int, required=True, metavar="VERSION", help="as `history` lists it")
    option = command("query", "run SQL over the project's tables", None, working)
    option("sql", metavar="SQL", help="one SELECT, in DuckDB's dialect")
    option("--version", type=int, metavar="VERSION", help="read the tables as of this version")
    option("--format", choices=["table", "csv", "json"], default="table", help="how to print the rows")
    option = command("inspect", "files, row groups, encodings and statistics", "+")
    option("--where", metavar="FILTER", help="show what this SQL filter reads and skips")
    option("--version", type=int, metavar="VERSION", help="inspect an earlier version")
    option = command("report", "write one self-contained HTML page on the lake", "*")
    option("-o", "--output", default="report.html", metavar="FILE", help="default: report.html")
    option("--data-docs", metavar="DIR", help="also build Great Expectations' Data Docs there")
    authoring.add_commands(command)
    return parser
