"""Judging a caller: running a command behind a proxy that disturbs one of its calls at a time."""
