"""Assembling a server from a contract's parts and the chosen replacements."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path

from starlette.types import Receive, Scope, Send

from conformance.reference import alibaba, management
from conformance.reference.core.database import Database
from conformance.reference.core.front import Front
from conformance.reference.core.server import Cluster, Part
from conformance.reference.core.startup import SetupError
from conformance.reference.core.target import TargetFile
from conformance.reference.faults import FAULTS
from conformance.reference.management import ietf
from conformance.reference.replacement import Replacement, combine
from conformance.reference.variants import VARIANTS

CONTRACTS = {"apinizer": management.PARTS, "alibaba": alibaba.PARTS, "ietf": ietf.PARTS}


class App:
    """The ASGI app. Use it from one event loop."""

    def __init__(self, cluster: Cluster) -> None:
        self.server = cluster.replicas[0]
        self.replica_port: int | None = None
        """What arrives on this port goes to the second replica."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        port = (scope.get("server") or ("", 0))[1]
        server = self.server.cluster.replicas[1] if port and port == self.replica_port else self.server
        await server.part(Front).router(scope, receive, send)

    def render_target(
        self, base_url: str, *replicas: str, signature: str = "v3", openapi: bool = False
    ) -> str:
        """A target file that reaches this server at `base_url`. It holds the tokens."""
        return self.server.part(TargetFile).render(
            base_url, list(replicas), signature=signature, openapi=openapi
        )

    def close(self) -> None:
        self.server.db.close()


def build_app(
    contract: str = "apinizer",
    *,
    db: Path | None = None,
    faults: Iterable[str] = (),
    variants: Iterable[str] = (),
    latency_ms: float = 0,
) -> App:
    """Build a reference server. Raises SetupError for an unknown name or an unusable database."""
    if contract not in CONTRACTS:
        raise SetupError(f"Unknown contract {contract!r}. Choose from {', '.join(CONTRACTS)}.")
    replacements = [
        *_choose("fault", faults, FAULTS, contract),
        *_choose("variant", variants, VARIANTS, contract),
    ]
    parts = combine(CONTRACTS[contract], replacements)
    return App(Cluster(Database(db, contract), parts, latency=latency_ms / 1000))


def catalogue(contract: str) -> str:
    """The contract's faults and legal variants, one a line."""
    rows = [(f.name, f.breaks, f.summary) for f in FAULTS.values() if f.contract == contract]
    rows += [(v.name, "(legal variant)", v.summary) for v in VARIANTS.values() if v.contract == contract]
    return "\n".join(f"{name:38} {breaks:33} {summary}" for name, breaks, summary in rows)


def _choose(
    noun: str, names: Iterable[str], known: Mapping[str, Replacement], contract: str
) -> list[type[Part]]:
    parts: list[type[Part]] = []
    for name in names:
        if name not in known:
            hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name, known, n=1))
            raise SetupError(f"Unknown {noun} {name!r}.{hint} `conformance serve --list-faults` lists them.")
        if known[name].contract != contract:
            raise SetupError(f"The {noun} {name} needs --contract {known[name].contract}.")
        parts += known[name].parts
    return parts
