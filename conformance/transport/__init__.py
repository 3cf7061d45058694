"""Sending: connections, races, credentials, pacing and the proxy."""
