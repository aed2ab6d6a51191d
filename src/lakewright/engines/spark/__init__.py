"""The engine for a cluster. Only `jobs` knows Spark's API; what the tasks do is plain work on Arrow data."""
