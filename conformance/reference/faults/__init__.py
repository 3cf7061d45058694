"""Planted faults, by area or subject. Each replaces a part of the correct server."""

from conformance.reference.faults import (  # noqa: F401 (importing a module registers its faults)
    access,
    alibaba,
    bad_input,
    concurrency,
    data_plane,
    deployment,
    designs,
    errors,
    every_write,
    hard_moments,
    idempotency,
    ietf,
    key_retention,
    key_spelling,
    masking,
    retry,
    schema,
    sequences,
    side_doors,
    versions,
)
from conformance.reference.faults.registry import FAULTS, Fault

__all__ = ["FAULTS", "Fault"]
