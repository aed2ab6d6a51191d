"""Dagster's view of a project. Loading it reads the contracts, and imports nothing that reads data."""

from lakewright.extras import import_extra

import_extra("dagster", "dagster")

from lakewright.orchestration.definitions import build_definitions  # noqa: E402

__all__ = ["build_definitions"]
