"""The commands that need no table: `init`, `infer`, `compare`, `schema` and `completion`."""

from collections.abc import Callable
from typing import Any


def add_commands(command: Callable[..., Any]) -> None:
    """Each command is run by the function of its name in this module."""
