"""The engine for a cluster. Only `session` and `jobs` know Spark, and only the driver imports them."""
