"""The commands that need no table: `init`, `infer`, `compare`, `schema` and `completion`."""

import json
import shlex
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lakewright.cli.output import ATTENTION, Output
from lakewright.cli.process import warm_up
from lakewright.contract import load_settings

_FILE = {"bash": "_shtab_compgen_files", "zsh": "_files", "fish": "(__fish_complete_path (commandline -ct))"}


def add_commands(command: Callable[..., Any]) -> None:
    """Each command is run by the function of its name in this module."""
    option = command("init", "make a new project, with sample tables", None)
    option("folder", metavar="DIR", help="where; no file in it is overwritten").complete = _FILE
    option("--empty", action="store_true", help="leave out the samples")
    option = command("infer", "print a draft contract for some landing files", None)
    option("files", metavar="FILE", nargs="+", help="files or folders of one table").complete = _FILE
    option("--delimiter", metavar="TEXT", help="what stands between CSV fields (default: guessed)")
    option("--encoding", metavar="NAME", help="such as cp1250 (default: guessed)")
    option("--records", metavar="PATH", help="the array of records in a JSON envelope; '' for none (default: guessed)")
    option = command("compare", "size, read time and surviving types of a file's data in five formats", None)
    option("file", metavar="FILE", help="in any landing format").complete = _FILE
    option("--column", metavar="NAME", help="the column to read alone (default: the first number)")
    option("--rows", type=int, default=100_000, metavar="N", help="use at most the first N rows (default: 100000)")
    command("schema", "print the JSON Schema of a contract, for editors", None)
    option = command("completion", "print a script that completes commands in a shell", None)
    option("shell", choices=["bash", "zsh", "fish"], help="the shell that will run it")


def init(options: Namespace, output: Output) -> int:
    from lakewright.authoring.scaffold import init

    project = init(options.folder, empty=options.empty)
    if output.as_json:
        output.document |= output.plain(project)
        return 0
    steps = [] if project.root.resolve() == Path.cwd() else [f"cd {shlex.quote(str(project.root))}"]
    steps += ["lakewright infer landing/NAME > assets/NAME.yaml"] if options.empty else []
    output.lines(
        [
            f"{project.root}: created {len(project.created)} files.",
            *(f"  kept {name}, which was there" for name in project.kept),
            f"Next{', with your files in landing/NAME/' if options.empty else ''}:",
            *(f"  {step}" for step in (*steps, "lakewright ingest")),
        ],
        "good",
    )
    return 0


def infer(options: Namespace, output: Output) -> int:
    warm_up()
    from lakewright.authoring.infer import infer

    with output.working("infer"):
        draft = infer(
            options.files,
            landing=load_settings(Path(vars(options).get("project", "."))).landing,
            delimiter=options.delimiter and options.delimiter.replace("\\t", "\t"),
            encoding=options.encoding,
            records=options.records,
        )
    if output.as_json:
        output.document |= output.plain(draft)
    else:
        output.lines(draft.yaml.removesuffix("\n").split("\n"))
        if draft.guesses:
            output.note(f"Before the first load, check the comments that start with `guess:` ({draft.guesses}).")
        for warning in draft.warnings:
            output.note(f"warning: {warning}")
    return ATTENTION if draft.warnings else 0


def compare(options: Namespace, output: Output) -> int:
    warm_up()
    from lakewright.authoring.compare import compare

    with output.working("compare"):
        comparison = compare(options.file, column=options.column, rows=options.rows)
    if output.as_json:
        output.document |= output.plain(comparison)
    else:
        output.lines(comparison.lines(), "good")
    return 0


def schema(options: Namespace, output: Output) -> int:
    from lakewright.contract.json_schema import contract_schema

    print(json.dumps(contract_schema(), indent=2))
    return 0


def completion(options: Namespace, output: Output) -> int:
    import shtab

    from lakewright.cli.parser import build_parser

    script = shtab.complete(build_parser(), options.shell)
    if output.as_json:
        output.document |= {"script": script}
    else:
        print(script)
    return 0
