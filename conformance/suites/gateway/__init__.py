"""Judging a gateway from both sides: the suite calls it, and is also the origin behind it."""
