"""One function for each command: from its options to calls of the Python API, and to an exit status."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lakewright.cli.output import ATTENTION, Output, explained, status_of
from lakewright.cli.process import warm_up
from lakewright.errors import UsageError
from lakewright.project import Project

if TYPE_CHECKING:
    from lakewright.operations.report import Report


def open_project(options: Namespace, output: Output) -> Project:
    given = vars(options)
    return Project(
        given.get("project") or _enclosing_project(),
        engine=given.get("engine"),
        memory_limit=given.get("memory_limit"),
        progress=output,
    )


def _enclosing_project() -> Path:
    """The nearest folder, from the current one upwards, that has contracts."""
    here = Path.cwd()
    if (here / "assets").is_dir():
        return here
    return next((folder for folder in here.parents if any(folder.glob("assets/*.yaml"))), here)


def each_table(
    options: Namespace, output: Output, work: Callable[[Project, str], Report], lift: Sequence[str] = ()
) -> int:
    """One bad table never stops the others. `lift` names lists that `--json` also gives for all tables together."""
    project, statuses = open_project(options, output), [0]
    if not (names := list(dict.fromkeys(options.tables)) or project.tables):
        raise UsageError("assets/ has no contract. Write NAME.yaml there, or draft one with `lakewright infer FILE`.")
    for name in names:
        try:
            if not project.contract(name).expectations:
                warm_up()
            with output.working(name):
                report = work(project, name)
        except Exception as caught:
            output.error(error := explained(caught), name)
            statuses.append(status_of(error))
        else:
            output.report(report, lift)
            statuses.append(ATTENTION if report.needs_attention else 0)
    return max(statuses, key=(0, ATTENTION, 1, 2).index)


def ingest(options: Namespace, output: Output) -> int:
    def applies(project: Project, name: str) -> bool:
        try:
            source = project.contract(name).source
        except UsageError:
            return True
        return source is not None and bool(source.window or not (options.start or options.end))

    def work(project: Project, name: str) -> Report:
        return project.ingest(
            name, start=options.start, end=options.end, reload=options.reload, dry_run=options.dry_run
        )

    if not options.tables:
        project = open_project(options, output)
        options.tables = [name for name in project.tables if applies(project, name)]
    return each_table(options, output, work)


def rejects(options: Namespace, output: Output) -> int:
    limit = options.limit if options.limit is not None or output.as_json else 20
    return each_table(options, output, lambda project, name: project.rejects(name, limit=limit), lift=["rejects"])


def replay(options: Namespace, output: Output) -> int:
    return each_table(options, output, Project.replay)


def dismiss(options: Namespace, output: Output) -> int:
    return each_table(
        options, output, lambda project, name: project.dismiss(name, options.paths, rejects=options.rejects)
    )


def adopt(options: Namespace, output: Output) -> int:
    return each_table(options, output, Project.adopt)


def status(options: Namespace, output: Output) -> int:
    return each_table(options, output, Project.status)


def history(options: Namespace, output: Output) -> int:
    return each_table(options, output, Project.history)


def verify(options: Namespace, output: Output) -> int:
    return each_table(options, output, lambda project, name: project.verify(name, deep=options.deep))


def optimize(options: Namespace, output: Output) -> int:
    return each_table(options, output, lambda project, name: project.optimize(name, dry_run=options.dry_run))


def vacuum(options: Namespace, output: Output) -> int:
    return each_table(
        options,
        output,
        lambda project, name: project.vacuum(name, retention=options.retention, dry_run=options.dry_run),
    )


def migrate(options: Namespace, output: Output) -> int:
    return each_table(options, output, lambda project, name: project.migrate(name, dry_run=options.dry_run))


def rollback(options: Namespace, output: Output) -> int:
    return each_table(options, output, lambda project, name: project.rollback(name, options.version))


def inspect(options: Namespace, output: Output) -> int:
    return each_table(
        options, output, lambda project, name: project.inspect(name, where=options.where, version=options.version)
    )


def query(options: Namespace, output: Output) -> int:
    warm_up()
    from lakewright.cli.rows import print_rows

    rows = open_project(options, output).query(options.sql, version=options.version)
    # From here on the rows are the one JSON document, and carry any error.
    style, output.as_json = "json" if output.as_json else options.format, False
    print_rows(rows, style)
    return 0


def report(options: Namespace, output: Output) -> int:
    from lakewright.pages import write_report

    project = open_project(options, output)
    output.report(write_report(project, options.tables or project.tables, Path(options.output), options.data_docs))
    return 0
