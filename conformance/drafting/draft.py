"""Putting a target file together."""

from collections.abc import Iterator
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

_OPENING = """\
# A draft. Replace each TODO, set the variables, and let `conformance check FILE` lead from there.
# A run makes and deletes many objects of each resource below: remove those that it should leave alone."""


def template(base_url: str | None, contract: str | None) -> str:
    body = (package_files.files("conformance.drafting") / "template.toml").read_text(encoding="utf-8")
    address = (
        toml.literal(base_url) if base_url else toml.todo("the address of the API, such as https://host/v1")
    )
    top = [_OPENING, toml.line("base_url", address), "", *named_contract(contract).lines]
    return "\n".join([*top, "", body])


def draft(document: Document, location: str, base_url: str, contract_name: str | None = None) -> str:
    """`location` is how the target file finds the document."""
    description, parents = describe(document).under(base_url), Parents()
    content = description.content
    readings = [Reading(endpoint, content) for endpoint in description.endpoints]
    drafts: dict[str, ResourceDraft] = {}
    for collection in sorted(find_collections(description), key=lambda each: "settings" in each.path):
        resource = ResourceDraft(collection, parents)
        drafts[unused(resource.name, drafts)] = resource
    objections = {name: resource.objection for name, resource in drafts.items()}
    enabled = [drafts[name] for name, objection in objections.items() if not objection]
    collections = [each.collection for each in enabled or drafts.values()]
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
        sections.append(["[legacy] # deprecated, and refusing in a form of their own", *legacy])
    for name in sorted(drafts, key=lambda name: bool(objections[name])):
        drafts[name].name = name
        lines = drafts[name].lines(contract)
        if objection := objections[name]:
            lines = [toml.comment(f"Left out: {objection}."), *(f"# {line}" for line in lines)]
        sections.append(lines)
    if not enabled:
        wanted = (
            "a request that makes an object named {marker}; or enable a resource above, and remove this one"
        )
        sections.append(["[resources.thing]", toml.line("create", toml.todo(wanted))])
    return "\n\n".join("\n".join(lines) for lines in sections) + "\n"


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
