"""The examples of the manual run, page by page, each page in one fresh folder.

A block marked `yaml title=PATH` (or csv, json) is written to PATH, and a `python` block is executed. In a `console`
block each `$ ` line is run, and each line after it must appear in its output; `...` matches anything. The
exit status must be 0, unless the command ends in `# exit N`. Blocks marked otherwise are not run.
"""

import glob
import os
import re
import shlex
import subprocess
import textwrap
from pathlib import Path

import pytest

from lakewright.cli import run

CHECKOUT = Path(__file__).parent.parent
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^( *)```([^\n]*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
RUNNABLE = re.compile(r"console|python|(?:yaml|csv|json) title=(\S+)")


def examples(text):
    return [
        (text.count("\n", 0, block.start()) + 1, kind, textwrap.dedent(block[3]))
        for block in BLOCK.finditer(text)
        if (kind := RUNNABLE.fullmatch(block[2].strip()))
    ]


def run_page(text, name, capture):
    names = {"__name__": "manual"}
    for line, kind, body in examples(text):
        if kind[1]:
            Path(kind[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(kind[1]).write_text(body)
        elif kind[0] == "python":
            exec(compile("\n" * line + body, name, "exec"), names)
        else:
            for step in re.split(r"^\$ ", body.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
                command, *expected = step.splitlines()
                status, output = run_command(command, capture)
                place, wanted = f"{name}, block at line {line}: {command}", re.search(r"# exit (\d)$", command)
                assert status == int(wanted[1] if wanted else 0), f"{place}\nexited with {status}:\n{output}"
                check_output(expected, output, place)


def run_command(command, capture):
    words, target = shlex.split(command, comments=True), None
    if words[-2:-1] == [">"]:
        words, target = words[:-2], words[-1]
    unquoted = command.split()
    program, *arguments = (each for word in words for each in (word in unquoted and sorted(glob.glob(word))) or [word])  # noqa: PTH207
    capture.readouterr()
    if program == "cd":
        status = os.chdir(*arguments) or 0
    elif program == "lakewright":
        status = run(arguments)
    else:
        assert program in ("mkdir", "rm", "cp", "mv", "cat"), f"the manual's test cannot run `{program}`"
        status = subprocess.run([program, *arguments]).returncode
    out, err = capture.readouterr()
    if target:
        Path(target).write_text(out)
    return status, err if target else out + err


def check_output(expected, output, place):
    """Runs of spaces count as one, since tables are padded to their widest cell."""
    lines = [" ".join(line.split()) for line in output.splitlines()]
    for line in filter(str.strip, expected):
        pattern = re.compile(".*".join(map(re.escape, re.split(r" ?\.\.\. ?", " ".join(line.split())))))
        assert line.strip() == "..." or any(map(pattern.search, lines)), (
            f"{place}\ndoes not print\n{line}\nbut\n{output}"
        )


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page.read_text())], ids=lambda page: page.name)
def test_the_examples_do_what_the_page_says(page, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    run_page(page.read_text(), str(page), capfd)


@pytest.mark.parametrize(
    "wrong", ["$ lakewright --version\nlakewright ... beta", "$ lakewright ingest", "$ lakewright --version # exit 3"]
)
def test_a_wrong_example_fails(wrong, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AssertionError):
        run_page(f"```console\n{wrong}\n```\n", "page", capfd)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    links = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", BLOCK.sub("", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []
