"""What a requirement is written with."""
