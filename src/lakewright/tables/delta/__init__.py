"""Delta Lake, through delta-rs."""
