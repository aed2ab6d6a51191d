"""What only delta-spark can do to a table with liquid clustering: commit to it, and cluster it."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lakewright.contract import Settings
from lakewright.errors import ConflictError, LakewrightError, StorageError, UsageError
from lakewright.layout.model import Layout
from lakewright.spark_session import DELTA_PACKAGE, DELTA_SETTINGS, open_context, root_cause, running_context
from lakewright.storage import Folder
from lakewright.tables.ledger import FOLDER

_CONF = "spark.databricks.delta."


@dataclass(frozen=True)
class DeltaSpark:
    folder: Folder
    settings: Settings

    def commit(self, against: object, actions: Sequence[Mapping[str, Any]], schema: str | None, note: str) -> None:
        """A compare-and-swap against a table id and version.

        Spark's own writer would not do: it goes on to a later version, and only a lower transaction version stops it.
        """
        with self._session({f"{_CONF}maxCommitAttempts": "0", f"{_CONF}commitInfo.userMetadata": note}) as session:
            jvm = running_context()._jvm
            delta = jvm.org.apache.spark.sql.delta
            transaction = delta.DeltaLog.forTable(session, self._url).startTransaction()
            if (transaction.metadata().id(), transaction.readVersion()) != against:
                raise ConflictError("Another writer committed first.")

            def parsed(action: Mapping[str, Any]) -> Any:
                return delta.actions.Action.fromJson(json.dumps(action))

            if schema:
                metadata = json.loads(transaction.metadata().json())["metaData"] | {"schemaString": schema}
                if '"timestamp_ntz"' in schema:
                    metadata["configuration"]["delta.feature.timestampNtz"] = "supported"
                transaction.updateMetadata(parsed({"metaData": metadata}), False)
            operation = getattr(getattr(delta, "DeltaOperations$ManualUpdate$"), "MODULE$")
            transaction.commit(jvm.PythonUtils.toSeq([parsed(action) for action in actions]), operation)

    def cluster_by(self, columns: Sequence[str]) -> None:
        with self._session({}) as session:
            session.sql(f"alter table delta.{_quoted(self._url)} cluster by ({', '.join(map(_quoted, columns))})")

    def optimize(self, layout: Layout) -> None:
        options = {
            f"{_CONF}optimize.maxFileSize": str(int(layout.target_file_size)),
            "spark.sql.parquet.compression.codec": "zstd",
            "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
            **{f"parquet.bloom.filter.enabled#{name}": "true" for name in layout.bloom_filters},
        }
        if layout.compression_level is not None:
            options["parquet.compression.codec.zstd.level"] = str(layout.compression_level)
        with self._session(options) as session:
            session.sql(f"optimize delta.{_quoted(self._url)}")

    @property
    def _url(self) -> str:
        return f"file:{self.folder.url}" if self.folder.is_local else self.folder.url

    @contextlib.contextmanager
    def _session(self, options: dict[str, str]) -> Iterator[Any]:
        """The JVM's copy of the running session, so that the options end with it."""
        context = open_context(self.settings, None)
        from pyspark.sql import SparkSession

        shared = SparkSession.builder.getOrCreate()
        if DELTA_SETTINGS["spark.sql.extensions"] not in context.getConf().get("spark.sql.extensions", ""):
            wanted = ", ".join(f"{key}={value}" for key, value in DELTA_SETTINGS.items())
            raise UsageError(
                f"`cluster_by` needs delta-spark, and the running Spark was started without it. Start Spark with the "
                f"package {DELTA_PACKAGE} and with {wanted}."
            )
        sessions = context._jvm.org.apache.spark.sql.classic.SparkSession
        copy = shared._jsparkSession.cloneSession()
        # Spark would expand `${...}` in a table's path.
        always = {
            f"{_CONF}snapshotPartitions": str(context.defaultParallelism),
            "spark.sql.variable.substitute": "false",
        }
        try:
            for key, value in (always | options).items():
                copy.conf().set(key, value)
            sessions.setActiveSession(copy)
            with self._alone():
                yield copy
        except LakewrightError:
            raise
        except Exception as error:
            cause = root_cause(self.settings.redact(str(error)))
            raise StorageError(f"{self.folder.url}: delta-spark failed: {cause}.") from None
        finally:
            sessions.setActiveSession(shared._jsparkSession)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        """On a local disk delta-spark looks and then renames, so two processes could both commit one version."""
        if not self.folder.is_local:
            yield
            return
        import fcntl

        path = Path(self.folder.locate(f"{FOLDER}/commit.lock"))
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
