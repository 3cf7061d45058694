"""Faults that lose updates or block them."""

import asyncio
import time
from dataclasses import replace

from starlette.responses import Response

from conformance.reference.core.messages import Call, Json, Refusal, Reply
from conformance.reference.core.objects import Stored
from conformance.reference.faults.registry import fault
from conformance.reference.faults.tools import (
    RACE_WINDOW_SECONDS,
)
from conformance.reference.management.model import Kind
from conformance.reference.management.resources import Resources
from conformance.reference.management.versions import Versions
from conformance.reference.variants.transport import Gzip


@fault("version_missing_on_read", "versions.reported")
class VersionMissingOnRead(Versions):
    """Writes report a version and reads do not."""

    def headers(self, call: Call, stored: Stored) -> dict[str, str]:
        return {} if call.action == "read" else super().headers(call, stored)


@fault("version_in_whole_seconds", "versions.reported")
class VersionInWholeSeconds(Versions):
    """The version is the second of the last change, so a quick change does not alter it."""

    def start(self) -> None:
        super().start()
        self.changed: dict[tuple[str, int], int] = {}

    def tag(self, stored: Stored) -> str:
        return f'"{self.changed.setdefault((stored.id, stored.revision), int(time.time()))}"'


@fault("gzip_alters_etag", "versions.current")
class GzipAltersEtag(Gzip):
    """Compression adds a suffix to the ETag, which If-Match then does not recognise."""

    def encode(self, call: Call, reply: Reply) -> Response:
        response = super().encode(call, reply)
        if "content-encoding" in response.headers and "etag" in response.headers:
            response.headers["etag"] = response.headers["etag"][:-1] + '--gzip"'
        return response


@fault("weak_etag_never_matches", "versions.current")
class WeakEtagNeverMatches(Versions):
    """Reads give a weak ETag, and If-Match compares strongly."""

    def headers(self, call: Call, stored: Stored) -> dict[str, str]:
        return {"ETag": f"W/{self.tag(stored)}"}


@fault("if_match_ignored", "versions.stale")
class IfMatchIgnored(Versions):
    """A stale write succeeds."""

    def matches(self, tag: str, current: Stored) -> bool:
        return True


@fault("previous_version_accepted", "versions.stale")
class PreviousVersionAccepted(Versions):
    """A write that is exactly one version behind succeeds."""

    def matches(self, tag: str, current: Stored) -> bool:
        return super().matches(tag, current) or tag == self.tag(
            replace(current, revision=current.revision - 1)
        )


@fault("stale_write_applied", "versions.stale")
class StaleWriteApplied(Resources):
    """A stale write is refused, but only after it is stored."""

    async def update(self, call: Call, kind: Kind) -> Reply:
        try:
            return await super().update(call, kind)
        except Refusal as refusal:
            if refusal.cause == "stale_version":
                self.replace(call, kind, self.access.find(call, kind), self.inputs.body(call))
            raise


class KeepsVersion(Versions):
    """The updates that `unnoticed` picks change the object and leave its version."""

    def start(self) -> None:
        super().start()
        self.kept: dict[tuple[str, int], str] = {}

    def unnoticed(self, call: Call) -> bool:
        raise NotImplementedError

    def headers(self, call: Call, stored: Stored) -> dict[str, str]:
        if call.action == "update" and self.unnoticed(call):
            self.kept[stored.id, stored.revision] = self.tag(replace(stored, revision=stored.revision - 1))
        return super().headers(call, stored)

    def tag(self, stored: Stored) -> str:
        return self.kept.get((stored.id, stored.revision)) or super().tag(stored)


@fault("unconditional_write_keeps_version", "versions.stale")
class UnconditionalWriteKeepsVersion(KeepsVersion):
    """An update without If-Match leaves the version, so a stale write then overwrites it."""

    def unnoticed(self, call: Call) -> bool:
        return "if-match" not in call.headers


@fault("version_cached_per_caller", "versions.stale")
class VersionCachedPerCaller(Versions):
    """If-Match may be the last version that this caller was given, so another user's change is lost."""

    def start(self) -> None:
        super().start()
        self.given: dict[tuple[str, str], str] = {}

    def headers(self, call: Call, stored: Stored) -> dict[str, str]:
        self.given[call.caller, stored.id] = self.tag(stored)
        return super().headers(call, stored)

    def require_current(self, call: Call, current: Stored) -> None:
        if call.headers.get("if-match") != self.given.get((call.caller, current.id)):
            super().require_current(call, current)


@fault("version_required", "versions.unconditional")
class VersionRequired(Versions):
    """An update without a version is refused."""

    def require_current(self, call: Call, current: Stored) -> None:
        if call.action == "update" and "if-match" not in call.headers:
            raise Refusal("stale_version")
        super().require_current(call, current)


@fault("unconditional_write_dropped", "versions.unconditional")
class UnconditionalWriteDropped(Resources):
    """Without a version the first update wins; later ones succeed and store nothing."""

    def replace(self, call: Call, kind: Kind, current: Stored, body: Json) -> Reply:
        if kind.versioned and current.revision > 1 and "if-match" not in call.headers:
            return self.publish(call, kind, current)
        return super().replace(call, kind, current, body)


@fault("version_check_then_write", "versions.race")
class VersionCheckThenWrite(Resources):
    """2 ms pass between comparing the version and writing."""

    async def update(self, call: Call, kind: Kind) -> Reply:
        if kind.versioned and "if-match" in call.headers:
            self.versions.require_current(call, self.access.find_to_change(call, kind))
            del call.headers["if-match"]
            await asyncio.sleep(RACE_WINDOW_SECONDS)
        return await super().update(call, kind)


@fault("race_loser_stored", "versions.race")
class RaceLoserStored(StaleWriteApplied):
    """One racing writer is told that it won, but a loser's value is stored."""

    async def update(self, call: Call, kind: Kind) -> Reply:
        if kind.versioned and "if-match" in call.headers:
            self.versions.require_current(call, self.access.find_to_change(call, kind))
            await asyncio.sleep(RACE_WINDOW_SECONDS)
        return await super().update(call, kind)


@fault("stale_delete_accepted", "versions.stale_delete")
class StaleDeleteAccepted(Versions):
    """A delete ignores If-Match, and removes an object that has changed since it was read."""

    def require_current(self, call: Call, current: Stored) -> None:
        if call.action != "delete":
            super().require_current(call, current)
