"""Apache Iceberg, format version 2, through PyIceberg."""
