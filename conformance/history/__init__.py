"""What was sent and what came of it, and keeping secrets out of what is shown."""
