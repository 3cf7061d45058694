"""Finding the idempotency key among the inputs of a create."""

import re
from dataclasses import dataclass

from conformance.drafting.reading import Reading
from conformance.openapi.schemas import Schema, listed, plain, table

_NAME = re.compile(r".*idempoten.*|client(request)?token|(creation|request)token|callerreference|.*requestid")
# These only trace a request, unless their description says more.
_TRACING = ("xrequestid", "xmsclientrequestid")


@dataclass(frozen=True)
class KeyInput:
    part: str
    """headers, query or body."""
    name: str
    schema: Schema
    required: bool


def key_of(create: Reading) -> KeyInput | None:
    inputs = [
        KeyInput(part, name, *given)
        for part, location in (("headers", "header"), ("query", "query"))
        for name, given in create.parameters(location).items()
    ]
    body = create.body[1] if create.body else Schema({})
    inputs += [KeyInput("body", name, each, name in body.required) for name, each in body.properties.items()]
    described = {
        table(each).get("name"): table(each).get("description")
        for each in listed(create.endpoint.described.definition.get("parameters"))
    }

    def rank(each: KeyInput) -> int:
        name, about = (
            plain(each.name),
            f"{described.get(each.name)} {each.schema.keywords.get('description')}",
        )
        if each.schema.type not in ("string", None) or each.schema.keywords.get("readOnly"):
            return 0
        named = bool(_NAME.fullmatch(name)) and name not in _TRACING
        # In a body, a request's id may well be that of another object.
        if (
            each.part == "body"
            and name.endswith("requestid")
            and name not in ("requestid", "clientrequestid")
        ):
            named = False
        return (
            named
            + ("idempoten" in name)
            + ("idempoten" in about.lower() and (named or each.part == "headers"))
        )

    return max(filter(rank, inputs), key=rank, default=None)
