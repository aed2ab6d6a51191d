"""Spark's own job: explicit schema, repartition, sort, zstd, into Delta. It checks nothing."""

import json
import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

output, files, columns, partition, sort = sys.argv[1:]
spark = SparkSession.builder.config(
    map={
        "spark.master": "local[*]",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
        "spark.jars.packages": "io.delta:delta-spark_4.1_2.13:4.4.1",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.parquet.compression.codec": "zstd",
        "spark.databricks.delta.snapshotPartitions": "2",
    }
).getOrCreate()
reader = spark.read.schema(", ".join(f"{name} {type_}" for name, type_ in json.loads(columns).items()))
rows = reader.csv(files, header=True) if files.endswith(".csv") else reader.json(files)
rows = rows.withColumn("part", F.expr(partition)).repartition("part").sortWithinPartitions("part", sort)
rows.write.format("delta").partitionBy("part").save(output)
