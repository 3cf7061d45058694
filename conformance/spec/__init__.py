"""The target file and its contract, as data."""
