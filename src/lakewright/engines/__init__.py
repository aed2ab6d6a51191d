"""Engines run sources of rows through conform and layout: on threads, or in Spark tasks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lakewright.contract import Settings
    from lakewright.engines.protocol import Engine, Progress


def open_engine(settings: Settings, progress: Progress | None, session: Any = None) -> Engine:
    from lakewright.engines.local import LocalEngine
    from lakewright.engines.protocol import Silent

    return LocalEngine(settings.memory_limit, progress or Silent())
