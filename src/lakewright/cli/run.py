"""From arguments to an exit status."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from lakewright.cli.output import Output, explained, status_of
from lakewright.cli.parser import build_parser
from lakewright.cli.process import claim_process
from lakewright.errors import LakewrightError


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    parser, output = build_parser(), Output(as_json="--json" in arguments)
    try:
        options = parser.parse_args(arguments)
        if options.show_version:
            from importlib.metadata import version

            print(f"lakewright {version('lakewright')}")
            return 0
        if options.command is None:
            parser.error("name a command")
        return int(options.handler(options, output))
    except Exception as caught:
        output.error(error := explained(caught))
        return status_of(error)
    except KeyboardInterrupt:
        output.error(LakewrightError("interrupted. Each table holds only whole, finished steps; run again to go on."))
        return 1
    finally:
        output.finish()


def main() -> NoReturn:
    claim_process()
    try:
        sys.exit(run(sys.argv[1:]))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
