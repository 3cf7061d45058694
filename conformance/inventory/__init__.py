"""What a run owns, and the only code that decides what may be written to or deleted."""
