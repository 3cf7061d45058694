"""The operations of a document, and where they are under a target's address."""

from dataclasses import dataclass, replace
from urllib.parse import urljoin, urlsplit

from conformance.openapi.document import Document, DocumentError, Json
from conformance.openapi.paths import PARAMETER, segments
from conformance.openapi.schemathesis_adapter import DescribedOperation, Parameter, read_operations


@dataclass(frozen=True, eq=False)
class Endpoint:
    method: str
    path: str
    """Under base_url."""
    described: DescribedOperation

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    def parameters(self, location: str) -> list[Parameter]:
        return [each for each in self.described.parameters if each.location == location]


@dataclass(frozen=True)
class Description:
    content: Json
    endpoints: list[Endpoint]
    unreadable: list[str]
    """Operations that the document describes wrongly."""

    def under(self, base_url: str) -> "Description":
        """With the document's base path, as far as base_url does not hold it already."""
        own = urlsplit(base_url).path.rstrip("/")

        def mount(endpoint: Endpoint) -> Endpoint:
            whole = _base_path(self.content, endpoint.described) + endpoint.path
            return (
                replace(endpoint, path=whole.removeprefix(own)) if whole.startswith(own + "/") else endpoint
            )

        return replace(self, endpoints=list(map(mount, self.endpoints)))


def describe(document: Document) -> Description:
    content = document.content
    if "openapi" in content:
        # YAML reads an unquoted 3.0 as a number.
        version = str(content["openapi"])
        content = content | {"openapi": version if version.count(".") > 1 else f"{version}.0"}
    operations, unreadable = read_operations(content)
    endpoints = []
    for operation in operations:
        endpoint = Endpoint(operation.method, operation.path, operation)
        if _is_plain_path(endpoint.path):
            endpoints.append(endpoint)
        else:
            unreadable.append(str(endpoint))
    if not endpoints:
        why = f"; {unreadable[0]} is described wrongly" if unreadable else ""
        raise DocumentError(f"the document has no operation that can be used{why}")
    return Description(content, endpoints, unreadable)


def _is_plain_path(path: str) -> bool:
    literal = PARAMETER.sub("x", path)
    climbs = any(not segment.lower().replace("%2e", "").strip(".") for segment in segments(literal))
    return path.startswith("/") and path.isprintable() and not climbs and not set(literal) & set("?#{}\\ ")


def _base_path(content: Json, operation: DescribedOperation) -> str:
    """Only the path: the host that a document names is never used."""
    try:
        levels = (operation.definition, content["paths"][operation.path], content)
        servers = next((each["servers"] for each in levels if each.get("servers")), None)
        server = servers[0] if servers else {"url": content["basePath"]}
        address = PARAMETER.sub(lambda name: str(server["variables"][name[1]]["default"]), server["url"])
        path = urlsplit(urljoin("/", address)).path.rstrip("/")
    except (LookupError, TypeError, ValueError, AttributeError):
        return ""
    return path if _is_plain_path(path) else ""
