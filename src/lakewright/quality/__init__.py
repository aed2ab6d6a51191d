"""Great Expectations on staged rows, before the commit."""
