"""Running under pytest."""
