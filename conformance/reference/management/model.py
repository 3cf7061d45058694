"""The installation's fixed facts: its projects, users, environments and kinds of object."""

from dataclasses import dataclass

MEMBERS = {
    "demo": {"owner": "write", "peer": "write", "reader": "read"},
    "other": {"outsider": "write"},
}
USERS = tuple(user for members in MEMBERS.values() for user in members)
ENVIRONMENTS = ("dev", "test", "prod")


@dataclass(frozen=True)
class Kind:
    name: str
    collection: str
    prefix: str
    versioned: bool = False
    deployed: bool = False
    has_secret: bool = False
    """It can be rotated and charged, and sends notifications."""

    @property
    def path(self) -> str:
        return f"/projects/{{project}}/{self.collection}"


PROXY = Kind("proxy", "proxies", "px", versioned=True, deployed=True)
CREDENTIAL = Kind("credential", "credentials", "cr", has_secret=True)
KINDS = (PROXY, CREDENTIAL)


def write_of(route: str) -> str:
    """Which write a method and a path stand for."""
    method, last = route.partition(" ")[0], route.rpartition("/")[2]
    if method == "POST":
        return last if last in ("charge", "rotate") else "create"
    return "delete" if method == "DELETE" else "update"
