"""A server is a set of small parts around one database."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar, cast

from conformance.reference.core.database import Database
from conformance.reference.core.messages import Refusal

P = TypeVar("P", bound="Part")

SLOW_WRITE_SECONDS = 0.25
REPLICAS = 2


@dataclass
class Conditions:
    """The world outside the process. Controls change it, and the restart control leaves it alone."""

    switches: set[str] = field(default_factory=set)
    environments_down: set[str] = field(default_factory=set)
    environments_slow: set[str] = field(default_factory=set)


class Cluster:
    """What the replicas share: the database, the locks of the keys in flight, and the world outside."""

    def __init__(self, db: Database, blueprint: Iterable[type[Part]], latency: float = 0) -> None:
        self.db, self.blueprint, self.latency = db, tuple(blueprint), latency
        self.conditions = Conditions()
        self.clock_offset = float(db.setting("clock_offset"))
        self.locks: dict[str, str] = {}
        self.crash = asyncio.Event()
        self.replicas = [Server(self, number) for number in range(REPLICAS)]

    def restart(self) -> None:
        """Only the database is remembered."""
        self.crash.set()
        self.locks, self.crash = {}, asyncio.Event()
        for replica in self.replicas:
            replica.start()

    def advance_clock(self, seconds: float) -> None:
        self.clock_offset += seconds
        self.db.set_setting("clock_offset", str(self.clock_offset))


class Server:
    """One replica, with parts and so a memory of its own."""

    def __init__(self, cluster: Cluster, number: int) -> None:
        self.cluster, self.number = cluster, number
        self.db, self.conditions, self.latency = cluster.db, cluster.conditions, cluster.latency
        self.start()

    def start(self) -> None:
        self._parts = {part.role: part(self) for part in self.cluster.blueprint}

    def part(self, kind: type[P]) -> P:
        return cast(P, self._parts[kind.role])

    def is_on(self, switch: str) -> bool:
        return switch in self.conditions.switches

    def now(self) -> float:
        """The time by which idempotency keys expire."""
        return time.time() + self.cluster.clock_offset

    async def hold_write(self) -> None:
        """Stand in for slow storage while that control is on."""
        if self.is_on("slow_writes"):
            with suppress(TimeoutError):
                await asyncio.wait_for(self.cluster.crash.wait(), SLOW_WRITE_SECONDS)
                raise Refusal("unavailable")  # a write does not survive a restart


class Part:
    """One job of the server. A direct subclass defines a role; its own subclasses can fill that role."""

    role: ClassVar[type[Part]]

    def __init_subclass__(cls) -> None:
        if Part in cls.__bases__:
            cls.role = cls

    def __init__(self, server: Server) -> None:
        self.server = server
        self.db = server.db
        self.start()

    def start(self) -> None:
        """Set up state that a restart loses."""


class uses(Generic[P]):
    """Declares that a part calls another: `keys = uses(Keys)`."""

    def __init__(self, kind: type[P]) -> None:
        self._kind = kind

    def __get__(self, user: Part, _owner: Any = None) -> P:
        return user.server.part(self._kind)
