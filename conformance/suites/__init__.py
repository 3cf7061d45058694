"""The built-in requirements, each group beside its harness."""
