"""Putting a target file together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources as package_files

from conformance.drafting import toml
from conformance.drafting.collections import find_collections, identifier
from conformance.drafting.contract import ContractDraft, draft_contract, named_contract
from conformance.drafting.reading import Reading
from conformance.drafting.resources import Parents, ResourceDraft, unused
from conformance.openapi.document import Document, Json
from conformance.openapi.endpoints import describe
from conformance.openapi.paths import PARAMETER
from conformance.openapi.schemas import Schema, listed, table
from conformance.options import UsageError
from conformance.spec.consistency import suggestion

_OPENING = """\
# A draft. Replace each TODO, set the variables, and let `conformance discover FILE` fill in the contract.
# A run makes and deletes many objects of each resource that is not commented out."""
_SCHEMA = [
    "# The schema area sends the operations of the resources, and others only if they are named here.",
    "# [schema]",
    '# read = [] # operations that only read, such as "GET /reports/*"',
]
_NONE_CHOSEN = (
    "a choice of resources: uncomment a candidate in this file and delete this line, "
    "or run conformance init again with --resource NAME"
)
_MAX_LISTED = 30


@dataclass(frozen=True)
class Draft:
    text: str
    advice: str | None = None
    """What the user must do next, if no resource is chosen."""


def template(base_url: str | None, contract: str | None) -> str:
    body = (package_files.files("conformance.drafting") / "template.toml").read_text(encoding="utf-8")
    address = (
        toml.literal(base_url) if base_url else toml.todo("the address of the API, such as https://host/v1")
    )
    top = [_OPENING, toml.line("base_url", address), "", *named_contract(contract).lines]
    return "\n".join([*top, "", body])


def draft(
    document: Document,
    location: str,
    base_url: str,
    contract_name: str | None = None,
    chosen: Sequence[str] = (),
) -> Draft:
    """`location` is how the target file finds the document. Only the chosen resources are enabled."""
    description, parents = describe(document).under(base_url), Parents()
    content = description.content
    readings = [Reading(endpoint, content) for endpoint in description.endpoints]
    candidates: dict[str, ResourceDraft] = {}
    found = [ResourceDraft(collection, parents) for collection in find_collections(description)]
    # Of two with one name, the likelier keeps it.
    for resource in sorted(found, key=lambda each: bool(each.drawback) and not each.collection.made_beside):
        resource.name = unused(resource.name, candidates)
        candidates[resource.name] = resource
    for name in chosen:
        if name not in candidates:
            hint = suggestion(name, candidates) or f"; {_listing(candidates)}"
            raise UsageError(f"--resource: the document has no resource {name!r}{hint}")
    enabled = [each for each in candidates.values() if each.name in chosen]
    likely = enabled or [each for each in candidates.values() if not each.drawback] or candidates.values()
    collections = [each.collection for each in likely]
    contract = named_contract(contract_name) if contract_name else draft_contract(readings, collections)

    title = str(table(content.get("info")).get("title") or "API")
    top = {"name": title, "base_url": base_url, "openapi": location}
    sections = [[_OPENING, *(toml.line(name, toml.literal(text)) for name, text in top.items())]]
    sections[0] += [
        toml.comment(f"Not followed, being on another host: {each}") for each in document.unfollowed
    ]
    sections += [contract.lines, list(_callers(content))]
    if parents.containers:
        used = {name for resource in enabled for name in resource.parents.values()}
        sections.append(["[parents]"])
        for name, container in parents.containers.items():
            wanted = toml.todo(f"an existing {identifier(container)} in which the owner may make objects")
            sections[-1].append(("" if name in used else "# ") + toml.line(name, wanted))
    if legacy := list(_legacy(readings, contract)):
        about = "# Deprecated, with errors of their own. A GET can be a command: enable only reads."
        sections.append([about, *_commented(["[legacy]", *legacy])])
    sections.append(_SCHEMA)
    advice = None
    if not candidates:
        wanted = "a request that makes an object named {marker}, since the document shows none"
        sections.append(["[resources.thing]", toml.line("create", toml.todo(wanted))])
    elif not enabled:
        sections.append(["[resources]", toml.line("none_chosen", toml.todo(_NONE_CHOSEN))])
        advice = f"No resource is chosen: give --resource NAME, or edit the draft; {_listing(candidates)}."
    for resource in sorted(
        candidates.values(), key=lambda each: (each.name not in chosen, bool(each.drawback))
    ):
        sections.append(_resource_lines(resource, contract, is_chosen=resource.name in chosen))
    return Draft("\n\n".join("\n".join(lines) for lines in sections) + "\n", advice)


def _listing(candidates: dict[str, ResourceDraft]) -> str:
    names = list(candidates)
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return f"the candidates are {', '.join(names[:_MAX_LISTED])}{more}" if names else "it shows no candidate"


def _resource_lines(resource: ResourceDraft, contract: ContractDraft, *, is_chosen: bool) -> list[str]:
    warning = [toml.comment(f"Take care: {resource.drawback}.")] if resource.drawback else []
    if is_chosen:
        return [*warning, *resource.lines(contract)]
    parents = ", ".join(dict.fromkeys(resource.parents.values()))
    also = f", and {parents} under [parents]" if parents else ""
    how = toml.comment(f"A candidate: give --resource {resource.name}, or uncomment its table{also}.")
    return [how, *warning, *_commented(resource.lines(contract))]


def _commented(lines: list[str]) -> list[str]:
    return [f"# {line}" for line in lines]


def _callers(content: Json) -> Iterator[str]:
    schemes = table(
        table(content.get("components")).get("securitySchemes") or content.get("securityDefinitions")
    )
    named = [name for choice in listed(content.get("security")) for name in table(choice) if name in schemes]
    scheme = Schema(schemes[(named or list(schemes))[0]], content).keywords if schemes else {}
    unshown = 'the document does not say; or { basic = ["name", "${OWNER_PASSWORD}"] }'
    yield "[callers]"
    yield toml.line("owner", _credentials(scheme, "OWNER"), "" if scheme else unshown)
    roles = {
        "peer": "another account that may create",
        "reader": "sees the owner's objects, may not write",
        "outsider": "sees none of them",
    }
    for name, role in roles.items():
        yield "# " + toml.line(name, _credentials(scheme, name.upper()), role)


def _credentials(scheme: Json, caller: str) -> Json:
    kind = str(scheme.get("scheme") or scheme.get("type")).lower()
    if kind == "basic":
        return {"basic": [f"${{{caller}_USER}}", f"${{{caller}_PASSWORD}}"]}
    if kind == "apikey":
        name, key = str(scheme.get("name")), f"${{{caller}_KEY}}"
        if scheme.get("in") == "cookie":
            return {"headers": {"Cookie": f"{toml.literal(name)}={key}"}}
        return {"query" if scheme.get("in") == "query" else "headers": {name: key}}
    grant = table(table(scheme.get("flows")).get("clientCredentials")) or scheme
    address = str(grant.get("tokenUrl"))
    if kind == "oauth2" and (grant is not scheme or scheme.get("flow") == "application"):
        # A secret never goes to a host on the word of a document.
        own = address.startswith("/") and not address.startswith("//") and "{" not in address
        client = {"client_id": f"${{{caller}_CLIENT_ID}}", "client_secret": f"${{{caller}_CLIENT_SECRET}}"}
        return {
            "oauth2": {"token_url": address if own else toml.todo("the address that issues tokens"), **client}
        }
    return {"bearer": f"${{{caller}_TOKEN}}"}


def _legacy(readings: list[Reading], contract: ContractDraft) -> Iterator[str]:
    names: list[str] = []
    for reading in readings:
        endpoint, described = reading.endpoint, reading.endpoint.described.definition
        if not (contract.key and described.get("deprecated") and endpoint.method == "GET"):
            continue
        is_old = any(not schema.has(contract.key) for schema in reading.bodies("4"))
        if is_old and len(PARAMETER.findall(endpoint.path)) == 1 and "$" not in endpoint.path:
            names.append(unused(identifier(str(described.get("operationId") or endpoint.path)), names))
            yield toml.line(names[-1], f"GET {PARAMETER.sub('{marker}', endpoint.path)}")
