"""Run one Spark job so that it can be interrupted, and fails with our errors."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from py4j.protocol import Py4JError  # type: ignore[import-untyped]

from lakewright.contract import Settings
from lakewright.engines.spark.failures import revive

_SECONDS_TO_STOP = 15


def perform(context: Any, settings: Settings, action: Callable[[], Any]) -> Any:
    """When this raises, the job's tasks have stopped, unless one is stuck."""
    tag, properties = f"lakewright-{uuid.uuid4().hex}", context._jsc.sc().getLocalProperties().clone()

    def tagged() -> Any:
        context._jsc.sc().setLocalProperties(properties)
        context.addJobTag(tag)
        return action()

    # Ctrl-C would break the connection to the JVM of the thread that waits on it.
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(tagged)
        try:
            return job.result()
        except BaseException as error:
            deadline = time.monotonic() + _SECONDS_TO_STOP
            while (not job.done() or _is_busy(context, tag)) and time.monotonic() < deadline:
                context.cancelJobsWithTag(tag)
                time.sleep(0.1)
            if isinstance(error, Py4JError):
                raise revive(settings.redact(str(error))) from None
            raise


def _is_busy(context: Any, tag: str) -> bool:
    if context._jsc.sc().isStopped():
        return False
    status = context.statusTracker()
    jobs = filter(None, map(status.getJobInfo, context._jsc.sc().statusTracker().getJobIdsForTag(tag)))
    stages = filter(None, (status.getStageInfo(stage) for job in jobs for stage in job.stageIds))
    return any(stage.numActiveTasks for stage in stages)
