"""Turning a resource's operations into requests, and recording what they get."""
