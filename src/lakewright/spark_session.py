"""The Spark to run on: the caller's, one that is running already, or one of our own for the life of the process."""

from __future__ import annotations

import os
import re
import shutil
import signal
import sys
import tempfile
import threading
from typing import Any

from lakewright.contract import Settings
from lakewright.errors import UsageError
from lakewright.extras import import_extra

DELTA_PACKAGE = "io.delta:delta-spark_4.1_2.13:4.4.1"
DELTA_SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
_DEFAULTS = {
    "spark.ui.showConsoleProgress": "false",
    "spark.redaction.regex": "(?i)secret|password|token|credential|key|sas",
    "spark.buffer.size": str(1 << 20),
    # Workers keep freed blocks for the next one, since fresh pages cost more than the copying.
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "spark.executorEnv.MALLOC_TOP_PAD_": str(64 << 20),
}
_ON_ONE_MACHINE = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.shuffle.compress": "false",
}
_ONLY_COPYING = {"spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
"""For a JVM that only moves our blocks about, the optimising compiler costs more than it saves."""
_STARTING = threading.Lock()
_CAUSE = re.compile(r"^(?:: |Caused by: |Exception in thread \S+ )?([\w.$]*(?:Exception|Error): .*)", re.MULTILINE)


def root_cause(trace: str) -> str:
    """The line of a Java stack trace that a person needs."""
    causes: list[str] = _CAUSE.findall(trace) or [trace.strip().partition("\n")[0]]
    return causes[-1][:500].rstrip(".")


def running_context() -> Any:
    """None if there is none. Starts nothing."""
    pyspark = sys.modules.get("pyspark")
    return pyspark and pyspark.SparkContext._active_spark_context


def open_context(settings: Settings, session: Any) -> Any:
    if session is not None:
        if not hasattr(session, "_jsc") or session.sparkContext._jsc is None:
            raise UsageError(
                "`spark` must be a classic SparkSession that is running. Spark Connect cannot run the tasks."
            )
        return session.sparkContext
    with _STARTING:
        return running_context() or _start(settings)


def _start(settings: Settings) -> Any:
    pyspark = import_extra("pyspark", "spark")
    is_plain = "spark.master" not in settings.spark and not os.environ.keys() & {"SPARK_HOME", "SPARK_CONF_DIR"}
    purpose = _for_delta(settings) or (_ONLY_COPYING if is_plain else {})
    wanted = {"spark.app.name": "lakewright", **purpose, **settings.spark}
    if pyspark.SparkContext._gateway is None:
        pyspark.SparkContext._ensure_initialized(gateway=_launch(pyspark, settings, wanted))
    conf = pyspark.SparkConf().setAll(list(wanted.items()))
    is_local = conf.get("spark.master", "local").startswith("local")
    for key, value in (_DEFAULTS | (_ON_ONE_MACHINE if is_local else {})).items():
        conf.setIfMissing(key, value)
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        context = pyspark.SparkContext(conf=conf)
    except Exception as error:
        raise UsageError(_why_not(settings.redact(str(error)))) from None
    if signal.getsignal(signal.SIGINT) is not on_interrupt:
        # PySpark's handler calls the JVM on a connection that may be in use.
        signal.signal(signal.SIGINT, on_interrupt)
    if is_local and "PYSPARK_PYTHON" not in os.environ:
        context.pythonExec = sys.executable
    return context


def _for_delta(settings: Settings) -> dict[str, str]:
    """Jars are given when the JVM starts, and one JVM serves all of a project's tables."""
    if not any(b"cluster_by" in path.read_bytes() for path in (settings.root / "assets").glob("*.y*ml")):
        return {}
    return DELTA_SETTINGS | ({} if "spark.jars" in settings.spark else {"spark.jars.packages": DELTA_PACKAGE})


def _launch(pyspark: Any, settings: Settings, wanted: dict[str, str]) -> Any:
    from pyspark.errors import PySparkRuntimeError
    from pyspark.java_gateway import launch_gateway

    if not shutil.which("java", path=f"{os.environ['JAVA_HOME']}/bin" if os.environ.get("JAVA_HOME") else None):
        raise UsageError(
            "Spark needs Java 17 or later, and none was found. Install one (on Debian, `default-jre-headless`), "
            "or point JAVA_HOME at it."
        )
    # These go on the JVM's command line, which every user of the machine can read. The rest follow once it runs.
    conf = pyspark.SparkConf().setAll([pair for pair in wanted.items() if settings.redact(pair[1]) == pair[1]])
    with tempfile.TemporaryFile() as log:
        output = sys.__stderr__ if "spark.log.level" in wanted else log
        try:
            return launch_gateway(conf, {"stdout": output, "stderr": output})  # type: ignore[no-untyped-call]
        except PySparkRuntimeError:
            log.seek(0)
            raise UsageError(_why_not(settings.redact(log.read().decode(errors="replace")))) from None


def _why_not(log: str) -> str:
    if "unresolved dependency" in log or "download failed" in log:
        remedy = (
            "A jar could not be fetched: in lakewright.yaml, under `spark`, set `spark.jars.repositories` to a Maven "
            "repository that this machine reaches, or `spark.jars` to copies of the jars"
        )
    else:
        remedy = "Check that `java -version` says 17 or later, and the `spark` settings in lakewright.yaml"
    return f"Spark did not start: {root_cause(log) or 'Java ended at once'}. {remedy}."
