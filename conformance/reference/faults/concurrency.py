"""Faults that show only across replicas, or when different writes overlap."""

import asyncio
import json

from conformance.reference.core.keys import Attempt, Keys, Record, Work
from conformance.reference.core.messages import Call, Reply
from conformance.reference.core.objects import Stored
from conformance.reference.faults.registry import fault
from conformance.reference.faults.tools import LOSS_WINDOW_SECONDS
from conformance.reference.management.model import Kind, write_of
from conformance.reference.management.resources import Resources
from conformance.reference.management.versions import Versions


@fault("keys_per_replica", "idempotency.repeat")
class KeysPerReplica(Keys):
    """Each replica has a key store of its own."""

    def identity(self, attempt: Attempt) -> str:
        return f"{self.server.number}\n{super().identity(attempt)}"


@fault("locks_per_replica", "idempotency.in_flight")
class LocksPerReplica(Keys):
    """The replicas share the completed keys, but each knows only its own keys in flight."""

    def start(self) -> None:
        self.running = {}


@fault("versions_cached_per_replica", "versions.stale")
class VersionsCachedPerReplica(Versions):
    """A replica also accepts the last version that it gave out, although the other has written since."""

    def start(self) -> None:
        super().start()
        self.given: dict[str, str] = {}

    def headers(self, call: Call, stored: Stored) -> dict[str, str]:
        self.given[stored.id] = self.tag(stored)
        return super().headers(call, stored)

    def matches(self, tag: str, current: Stored) -> bool:
        return super().matches(tag, current) or tag == self.given.get(current.id)


@fault("version_lock_per_replica", "versions.race")
class VersionLockPerReplica(Resources):
    """Comparing the version and writing are one step only for the writers on one replica."""

    def start(self) -> None:
        super().start()
        self.locks: dict[str, asyncio.Lock] = {}

    async def update(self, call: Call, kind: Kind) -> Reply:
        if not (kind.versioned and "if-match" in call.headers):
            return await super().update(call, kind)
        async with self.locks.setdefault(call.params["id"], asyncio.Lock()):
            if not self.keys.recall(self.attempt_to_change(call)):
                self.versions.require_current(call, self.access.find_to_change(call, kind))
            del call.headers["if-match"]
            await asyncio.sleep(LOSS_WINDOW_SECONDS)
            return await super().update(call, kind)


@fault("patches_undo_each_other", "versions.concurrent")
class PatchesUndoEachOther(Resources):
    """A PATCH reads the object, and 5 ms later saves all of its members."""

    async def update(self, call: Call, kind: Kind) -> Reply:
        if call.method != "PATCH":
            return await super().update(call, kind)
        read = self.access.find_to_change(call, kind)
        body = {name: read.fields[name] for name in ("note", "limits")} | self.inputs.body(call)
        await asyncio.sleep(0.005)
        return await self.change(call, lambda: self.replace(call, kind, self.access.find(call, kind), body))


@fault("update_revives_deleted", "versions.concurrent")
class UpdateRevivesDeleted(Resources):
    """An update that overlaps a delete saves the object again, although both are accepted."""

    async def update(self, call: Call, kind: Kind) -> Reply:
        read = self.objects.get(call.params["id"])
        await asyncio.sleep(0.005)
        if read and not self.objects.get(read.id):
            row = (read.position, read.id, read.kind, read.parent, read.name, read.revision, read.created)
            self.db.execute(
                "INSERT INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*row, json.dumps(read.fields))
            )
        return await super().update(call, kind)


@fault("key_unseen_during_update", "idempotency.concurrent")
class KeyUnseenDuringUpdate(Keys):
    """While an object is being updated, the key of its create cannot be found, and a repeat creates again."""

    async def perform(self, attempt: Attempt, work: Work) -> Reply:
        if write_of(attempt.route) != "update":
            return await super().perform(attempt, work)
        self.running[self.identity(attempt)] = self.fingerprint(attempt)
        self.running[id := attempt.route.rpartition("/")[2]] = ""
        try:
            await asyncio.sleep(LOSS_WINDOW_SECONDS)
            return await super().perform(attempt, work)
        finally:
            self.running.pop(id, None)

    def recall(self, attempt: Attempt) -> Record | None:
        record = super().recall(attempt)
        unseen = record and write_of(attempt.route) == "create" and record.reply.body["id"] in self.running
        return None if unseen else record
