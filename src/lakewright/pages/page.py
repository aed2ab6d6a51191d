"""The page: an overview, then a section for each table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import datetime
from importlib import resources

from lakewright.contract.units import format_bytes
from lakewright.operations.report import counted
from lakewright.pages import charts
from lakewright.pages.facts import TableFacts
from lakewright.pages.markup import Markup, tag
from lakewright.quality.results import failure_of, label_of

_LISTED = 10
_HEADS = ("Table", "State", "Format", "Rows", "Size", "Data files", "Deliveries", "Open rejects", "Last load (UTC)")


def render(title: str, tables: Mapping[str, TableFacts | str], now: datetime) -> str:
    """A string in place of a table's facts is the error that kept them from being read."""
    statuses = [each.status for each in tables.values() if not isinstance(each, str)]
    totals = {
        "tables": f"{len(tables):,}",
        "rows": f"{sum(each.rows for each in statuses):,}",
        "stored": format_bytes(sum(each.bytes for each in statuses)),
        "held files": f"{sum(len(each.held) for each in statuses):,}",
        "open rejects": f"{sum(each.open_rejects for each in statuses):,}",
    }
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content="default-src 'none'; style-src 'unsafe-inline'"),
        tag("title", f"{title}: Lakewright report"),
        tag("style", Markup(resources.files("lakewright.pages").joinpath("style.css").read_text("utf-8"))),
    )
    overview = tag("table", tag("tr", (tag("th", text) for text in _HEADS)), map(_row, tables, tables.values()))
    body = tag(
        "body",
        tag(
            "header",
            tag("div", tag("h1", title), tag("small", f"Lakewright report, {now:%d %B %Y, %H:%M} UTC")),
            tag("div.totals", (tag("div", tag("b", value), tag("small", name)) for name, value in totals.items())),
        ),
        tag("section.overview", overview),
        map(_section, tables, tables.values()),
    )
    return f"<!doctype html>\n{tag('html', head, body, lang='en').html}\n"


def _state(table: TableFacts | str) -> Markup:
    if isinstance(table, str):
        return tag("span.badge.bad", "error")
    status = table.status
    states = [
        (status.problem, "bad", "blocked"),
        (status.held, "bad", f"{len(status.held):,} held"),
        (status.overdue, "bad", "overdue"),
        (status.missing, "warn", "gaps"),
        (status.open_rejects, "warn", "rejects"),
        (status.ready, "main", f"{len(status.ready):,} ready"),
        (status.version is None, "main", "not created"),
    ]
    badges = [tag(f"span.badge.{tone}", text) for applies, tone, text in states if applies]
    return tag("span", badges or tag("span.badge.good", "ok"))


def _row(name: str, table: TableFacts | str) -> Markup:
    cells = [""] * (len(_HEADS) - 2)
    if not isinstance(table, str):
        status = table.status
        cells = [
            status.format,
            f"{status.rows:,}",
            format_bytes(status.bytes),
            *(f"{count:,}" for count in (status.data_files, status.deliveries, status.open_rejects)),
            f"{status.last_load:%Y-%m-%d %H:%M}" if status.last_load else "never",
        ]
    return tag("tr", (tag("td", cell) for cell in (tag("a", name, href=f"#{name}"), _state(table), *cells)))


def _section(name: str, table: TableFacts | str) -> Markup:
    heading = tag("h2", name, " ", _state(table))
    if isinstance(table, str):
        return tag("section", heading, tag("ul", tag("li.bad", table)), id=name)
    contract, version = table.contract, table.status.version
    traits = [
        f"{contract.format}, {contract.mode}",
        version is not None and f"version {version}",
        contract.partition_by and f"partitioned by {', '.join(map(str, contract.partition_by))}",
        contract.owners and f"owned by {', '.join(contract.owners)}",
    ]
    return tag(
        "section",
        heading,
        tag("p", contract.description, tag("small", " · ".join(str(each) for each in traits if each))),
        tag("ul", (tag(f"li.{tone}", text) for tone, text in _notes(table))),
        tag(
            "div.charts",
            charts.loads_over_time(table.loads),
            charts.rejects_by_reason(table.rejects),
            charts.file_sizes(table.file_sizes, contract.target_file_size),
            charts.sort_overlap(table.sort_key, table.ranges),
        ),
        id=name,
    )


def _notes(table: TableFacts) -> Iterator[tuple[str, str]]:
    status, name = table.status, table.contract.name
    if status.problem:
        yield "bad", status.problem
    if status.overdue:
        yield "bad", "No delivery was loaded within the contract's freshness."
    yield from (("bad", text) for text in _some([f"Held: {note}" for note in status.held]))
    yield from (("main", text) for text in _some([f"Waiting: {note}" for note in status.waiting]))
    yield from (("warn", f"{text[0].upper()}{text[1:].rstrip('.')}.") for text in status.remarks())
    if status.files_to_optimize:
        yield (
            "warn",
            f"{counted(status.files_to_optimize, 'data file')} worth rewriting: run `lakewright optimize {name}`.",
        )
    for expectation, result in zip(table.contract.expectations, table.latest_results, strict=True):
        if any(failure_of(expectation) in note.reason for note in status.held):
            continue
        if result is None:
            yield "main", f"{label_of(expectation)} has seen no load yet."
        else:
            yield "good" if result.success else "warn", f"{result.message.rstrip('.')} (last load)."


def _some(lines: list[str]) -> list[str]:
    rest = len(lines) - _LISTED
    return lines if rest <= 0 else [*lines[:_LISTED], f"... and {rest:,} more; see `lakewright status --json`."]
