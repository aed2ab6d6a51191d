"""Landing files into sorted zstd Parquet in Delta and Iceberg tables, exactly once and checked."""
