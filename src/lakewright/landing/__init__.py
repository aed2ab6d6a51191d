"""Find deliveries, and read each format into columns of values that are not converted yet."""
