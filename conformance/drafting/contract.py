"""Drafting the contract from what a document shows of errors, keys and versions."""

from collections import Counter
from dataclasses import dataclass, field

from conformance.drafting import toml
from conformance.drafting.collections import Collection
from conformance.drafting.keys import key_of
from conformance.drafting.reading import Reading
from conformance.openapi.schemas import Place, Schema
from conformance.spec.contract import BUILT_IN, built_in

_KEYS = ("error_key", "errno", "error_code", "code", "error_type", "type", "reason", "key")
_MESSAGES = ("message", "error_message", "detail", "title", "description", "error_description")
_CORRELATIONS = ("correlation_id", "request_id", "trace_id")
_UNKNOWN = "`conformance discover FILE` fills in the contract. Or name one with extends under [contract]: {}."


@dataclass
class ContractDraft:
    lines: list[str]
    areas: list[str] = field(default_factory=list)
    key: Place | None = None
    """Where an error body has its key."""
    key_header: str | None = None
    """That in which the contract sends the idempotency key."""

    @property
    def from_document(self) -> bool:
        return bool(self.areas)


def is_keyed(collection: Collection) -> bool:
    return key_of(collection.create) is not None


def is_versioned(collection: Collection) -> bool:
    read, update = collection.read, collection.update
    return bool(read and update and "etag" in read.success_headers and update.header("if-match"))


def named_contract(name: str | None) -> ContractDraft:
    if name is None:
        return ContractDraft([toml.comment(_UNKNOWN.format(", ".join(BUILT_IN)))])
    return ContractDraft(["[contract]", toml.line("extends", name)])


def draft_contract(readings: list[Reading], collections: list[Collection]) -> ContractDraft:
    errors = _error_places(readings)
    selectors = {part: toml.selector("body", *place) for part, place in errors.items()}
    keys = [key for each in collections if (key := key_of(each.create))]
    keyed = next((each for each in keys if each.part == "headers"), next(iter(keys), None))
    versioned = any(map(is_versioned, collections))
    areas = ["errors"] * bool(errors) + ["retry", "idempotency"] * bool(keyed) + ["versions"] * versioned
    if not areas:
        return named_contract(None)
    areas.append("schema")
    like = next((name for name in BUILT_IN if errors and built_in(name).get("errors") == selectors), None)
    lines = ["[contract] # what the document shows; `conformance discover FILE` adds the rest"]
    if like:
        lines.append(toml.line("extends", like, "the document's errors have this contract's form"))
        lines.append(toml.line("areas", areas, 'with an outsider, "masking" too'))
    else:
        lines += [toml.line(f"errors.{part}", selector) for part, selector in selectors.items()]
    header = keyed.name if keyed and keyed.part == "headers" else None
    if keyed:
        lines += [toml.line("idempotency.key", {"header": header})] if header else []
        lines.append(toml.line("idempotency.required", keyed.required))
        if keyed.schema.keywords.get("format") == "uuid":
            lines.append(toml.line("idempotency.key_format", "uuid"))
    if versioned and not (like and "versions" in built_in(like)):
        lines += [
            toml.line("versions.read", "headers.etag"),
            toml.line("versions.send", {"header": "If-Match"}),
        ]
        lines.append(toml.line("refusals.stale_version", {"status": [409, 412]}))
    return ContractDraft(lines, areas, errors.get("key"), header)


def _error_places(readings: list[Reading]) -> dict[str, Place]:
    """Of the form that most refusals have; nothing if it has no key."""
    forms = Counter(
        tuple(_places(schema).items())
        for reading in readings
        for schema in reading.bodies("4", "default")[:2]
    )
    places = dict(forms.most_common(1)[0][0]) if forms else {}
    return places if "key" in places else {}


def _places(schema: Schema) -> dict[str, Place]:
    found = {"key": schema.find(*_KEYS), "message": schema.find(*_MESSAGES)}
    found["correlation"] = schema.find(*_CORRELATIONS)
    # What the document calls optional is no promise.
    return {
        part: place
        for part, place in found.items()
        if place and (part == "key" or not schema.required or place[0] in schema.required)
    }
