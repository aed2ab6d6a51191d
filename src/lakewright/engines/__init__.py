"""Engines run sources of rows through conform and layout: on threads, or in Spark tasks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lakewright.contract import Settings
    from lakewright.engines.protocol import Engine, Progress


def open_engine(settings: Settings, progress: Progress | None, session: Any = None) -> Engine:
    """Starts nothing. `session` is a SparkSession of the caller's."""
    from lakewright.engines.local import LocalEngine
    from lakewright.engines.protocol import Silent

    if settings.engine == "spark":
        from lakewright.engines.spark.engine import SparkEngine

        return SparkEngine(settings, progress or Silent(), session)
    return LocalEngine(settings.memory_limit, progress or Silent(), max(settings.memory_limit, LocalEngine.step_bytes))
