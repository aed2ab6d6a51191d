"""The engine for a cluster. Only `jobs` and `actions` know Spark's API; tasks do plain work on Arrow data."""
