"""Partition, sort, write and audit Parquet files, and read them again."""
