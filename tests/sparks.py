"""One local Spark for the whole test run, with both table formats' jars. Import `spark` to use the fixture."""

import importlib.util
import os
import shutil
import sys

import pytest
from requirements import require

PACKAGES = ("io.delta:delta-spark_4.1_2.13:4.4.1", "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0")
EXTENSIONS = (
    "io.delta.sql.DeltaSparkSessionExtension",
    "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
)


def spark_settings(folder):
    """Bound to loopback, and sized for tiny tables. No setting changes how a file is read."""
    return {
        "spark.master": "local[2]",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.jars.packages": ",".join(PACKAGES),
        "spark.sql.extensions": ",".join(EXTENSIONS),
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.catalog.default_iceberg": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.default_iceberg.type": "hadoop",
        "spark.sql.catalog.default_iceberg.warehouse": f"{folder}/iceberg",
        "spark.sql.warehouse.dir": f"{folder}/warehouse",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.maxMetadataStringLength": "1000",
        "spark.databricks.delta.snapshotPartitions": "1",
    }


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    require(shutil.which("java"), "Java 17 or later")
    require(importlib.util.find_spec("pyspark"), "the `spark` extra")
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    session = SparkSession.builder.config(map=spark_settings(tmp_path_factory.mktemp("spark"))).getOrCreate()
    yield session
    session.stop()


def read_table(spark, lake):
    """The current rows of a `lakes.Lake`, through the format's own Spark reader."""
    place = lake.path if lake.format == "delta" else lake.foreign().metadata_location
    return spark.read.format(lake.format).load(str(place))
