"""Recognising a write in what an environment serves."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from conformance.driver.parameters import Edit, fresh_edit

if TYPE_CHECKING:
    from conformance.authoring.api import Api
    from conformance.driver.calls import ObjectHandle
    from conformance.driver.parameters import Parameters
    from conformance.driver.responses import Response

SERVED = "served"


def environments(api: Api) -> list[str]:
    return api.target.deployment.environments or ["the environment"]


def stamped(api: Api, first: Parameters) -> Parameters:
    """With values that no other object has."""
    return replace(first, changed=fresh_edit(api.resource.create, first, []).drawn)


def creation(api: Api, thing: ObjectHandle) -> Edit:
    return Edit(api.resource.create, thing.parameters.drawn(api.resource.create))


def shows(api: Api, answer: Response, thing: ObjectHandle, edit: Edit) -> bool:
    """Whether an environment serves the values of a write, as far as it shows such values at all."""
    wanted = api.capabilities.served["create" if edit.operation is api.resource.create else "update"]
    mentioned = wanted or thing.marker in answer.exchange.text.lower()
    return bool(answer.ok and mentioned) and set(wanted) <= edit.shown_in(answer.exchange.body)
