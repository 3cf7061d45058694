"""Concurrent sequences: drawn programs, played at once and checked against a model of the contract."""
