"""The `lakewright` command."""

from lakewright.cli.run import main, run

__all__ = ["main", "run"]
