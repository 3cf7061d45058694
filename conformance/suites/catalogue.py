"""Every requirement, in the order in which reports show them."""

from collections.abc import Iterable

from conformance.authoring.requirements import Requirement, extended
from conformance.suites.api import (
    access,
    consistency,
    deployment,
    errors,
    every_refusal,
    idempotency,
    key_scope,
    keys,
    legacy,
    masking,
    masking_collections,
    retry,
    sequences,
    signing,
    versions,
)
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
    retry,
    consistency,
    idempotency,
    key_scope,
    keys,
    versions,
    deployment,
    signing,
    sequences,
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
