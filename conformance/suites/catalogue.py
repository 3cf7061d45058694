"""Every requirement, in the order in which reports show them."""

from collections.abc import Iterable

from conformance.authoring.requirements import Requirement, extended
from conformance.suites.api import (
    access,
    consistency,
    deployment,
    errors,
    every_refusal,
    hard_moments,
    idempotency,
    in_flight,
    key_callers,
    key_scope,
    keys,
    legacy,
    masking,
    masking_collections,
    retry,
    sequences,
    served,
    side_doors,
    signing,
    timing,
    versions,
)
from conformance.suites.api.concurrent import requirements as concurrent
from conformance.suites.client import requirements as client
from conformance.suites.gateway import caches, requests, resends, responses
from conformance.suites.openapi import requirements as schema

_MODULES = (
    every_refusal,
    errors,
    legacy,
    access,
    masking,
    masking_collections,
    side_doors,
    timing,
    retry,
    consistency,
    idempotency,
    in_flight,
    key_scope,
    key_callers,
    keys,
    hard_moments,
    versions,
    deployment,
    served,
    signing,
    sequences,
    concurrent,
    schema,
    resends,
    requests,
    responses,
    caches,
    client,
)


def catalogue(own: Iterable[Requirement] = ()) -> dict[str, Requirement]:
    """The built-in requirements and the user's `own`, by id."""
    found = {
        each.id: each
        for module in _MODULES
        for each in vars(module).values()
        if isinstance(each, Requirement)
    }
    return extended(found, own)
