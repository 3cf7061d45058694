"""Variants of the management API."""

import asyncio
import hashlib
import json
import time
from dataclasses import replace
from datetime import UTC, datetime

from conformance.reference.core.errors import Error
from conformance.reference.core.front import Operation
from conformance.reference.core.keys import Attempt, Keys, Work
from conformance.reference.core.messages import Call, Json, Refusal, Reply
from conformance.reference.core.objects import Objects, Stored
from conformance.reference.management.api import Api
from conformance.reference.management.deployment import Delivery, Deployer
from conformance.reference.management.errors import Envelope
from conformance.reference.management.model import Kind
from conformance.reference.management.resources import Resources
from conformance.reference.management.target import ManagementTarget
from conformance.reference.management.versions import Versions
from conformance.reference.variants.registry import variant

LAG_SECONDS = 0.15
REPLICA_SECONDS = 0.06


@variant("other_wording")
class OtherWording(Envelope):
    """Messages are translation codes, and the unpublished keys have other names."""

    def describe(self, call: Call, refusal: Refusal) -> Error:
        error = super().describe(call, refusal)
        published = error.status in (402, 403, 404, 503)
        return Error(
            error.status, error.key if published else f"ERR_{error.key.upper()}", f"error.{error.key}"
        )


@variant("translated_messages")
class TranslatedMessages(Envelope):
    """The message follows Accept-Language; the key does not."""

    def describe(self, call: Call, refusal: Refusal) -> Error:
        error = super().describe(call, refusal)
        in_english = call.headers.get("accept-language", "en").startswith("en")
        return error if in_english else error._replace(message=f"İstek reddedildi ({error.status}).")


@variant("echoed_id")
class EchoedId(Envelope):
    """A 404 repeats the id and the path that were asked for."""

    def envelope(self, call: Call, error: Error) -> Json:
        if error.status != 404:
            return super().envelope(call, error)
        asked = call.params.get("id", call.params.get("project", "that"))
        return super().envelope(call, error._replace(message=f"Cannot find '{asked}'.")) | {"path": call.path}


@variant("extra_fields")
class ExtraFields(Api):
    """Every body has more fields, a timestamp among them."""

    def serialise(self, call: Call, reply: Reply) -> tuple[bytes, str]:
        extra = {"timestamp": datetime.now(UTC).isoformat(), "links": [], "meta": {"api": 2, "warning": None}}
        return super().serialise(
            call, reply if call.action == "openapi" else replace(reply, body=reply.body | extra)
        )


@variant("created_is_200")
class CreatedIs200(Resources):
    """A create answers 200, with no Location."""

    def insert(self, call: Call, kind: Kind, attempt: Attempt) -> Reply:
        reply = super().insert(call, kind, attempt)
        del reply.headers["Location"]
        return replace(reply, status=200)


@variant("stale_is_409")
class StaleIs409(Envelope):
    """A stale write is 409 instead of 412."""

    def describe(self, call: Call, refusal: Refusal) -> Error:
        error = super().describe(call, refusal)
        return error._replace(status=409) if refusal.cause == "stale_version" else error


@variant("mismatch_is_422")
class MismatchIs422(Envelope):
    """A reused key is 422 instead of 409."""

    def describe(self, call: Call, refusal: Refusal) -> Error:
        error = super().describe(call, refusal)
        return error._replace(status=422) if refusal.cause == "key_mismatch" else error


@variant("lagging_lists")
class LaggingLists(Objects):
    """An object appears in lists 150 ms after it is made."""

    def page(
        self, kind: str, parent: str, name: str | None, limit: int, *, after: int = 0, skip: int = 0
    ) -> list[Stored]:
        found = super().page(kind, parent, name, limit, after=after, skip=skip)
        return [stored for stored in found if stored.created + LAG_SECONDS <= time.time()]


@variant("trailing_replica")
class TrailingReplica(Resources):
    """Every other read comes from a replica that is 60 ms behind."""

    def start(self) -> None:
        super().start()
        self.reads = 0
        self.recent: dict[str, list[tuple[float, Reply | None]]] = {}

    def insert(self, call: Call, kind: Kind, attempt: Attempt) -> Reply:
        reply = super().insert(call, kind, attempt)
        self.recent[reply.body["id"]] = [(time.monotonic(), None)]
        return reply

    def replace(self, call: Call, kind: Kind, current: Stored, body: Json) -> Reply:
        before = self.show(call, kind, current)
        if kind.deployed:
            before.body["deployment"] = self.deployer.status(current)
        self.recent.setdefault(current.id, []).append((time.monotonic(), before))
        return super().replace(call, kind, current, body)

    async def read(self, call: Call, kind: Kind) -> Reply:
        reply = await super().read(call, kind)
        self.reads += 1
        for written, before in self.recent.get(reply.body["id"], ()):
            if self.trails(new=before is None) and written > time.monotonic() - REPLICA_SECONDS:
                if before is None:
                    raise Refusal("not_found")
                return before
        return reply

    def trails(self, *, new: bool) -> bool:
        return self.reads % 2 == 1


@variant("trailing_updates")
class TrailingUpdates(TrailingReplica):
    """Reads show a new object at once, but an update only after 60 ms, as through a cache."""

    def trails(self, *, new: bool) -> bool:
        return not new


@variant("fresh_reads_promised")
class FreshReadsPromised(ManagementTarget):
    """The contract promises that reads never trail a write."""

    def tables(self, signature: str) -> dict[str, Json]:
        tables = super().tables(signature)
        tables["contract"]["fresh_reads"] = True
        return tables


@variant("paged_lists")
class PagedLists(Resources):
    """A page holds one item, and the first page is empty but for its cursor."""

    page_size = 1

    async def search(self, call: Call, kind: Kind) -> Reply:
        reply = await super().search(call, kind)
        return reply if "cursor" in call.query else Reply(200, {"items": [], "nextCursor": "0"})


@variant("unfiltered_lists")
class UnfilteredLists(Resources):
    """Lists ignore the name filter."""

    page_size = 200

    async def search(self, call: Call, kind: Kind) -> Reply:
        call.query.pop("name", None)
        return await super().search(call, kind)


class NameTaken(Envelope):
    def describe(self, call: Call, refusal: Refusal) -> Error:
        if refusal.cause == "name_taken":
            return Error(409, "nameTaken", "Another object has that name.")
        return super().describe(call, refusal)


class _UniqueTarget(ManagementTarget):
    def resource(self, kind: Kind) -> Json:
        return super().resource(kind) | {"unique": True}


@variant("unique_names", NameTaken, _UniqueTarget)
class UniqueNames(Objects):
    """Two objects in a project cannot share a name. The target file says so."""

    def insert(self, kind: str, prefix: str, parent: str, name: str, fields: Json) -> Stored:
        if self.count(kind, parent, name):
            raise Refusal("name_taken")
        return super().insert(kind, prefix, parent, name, fields)

    def update(self, current: Stored, name: str, fields: Json) -> Stored:
        if name != current.name and self.count(current.kind, current.parent, name):
            raise Refusal("name_taken")
        return super().update(current, name, fields)


@variant("content_hash_versions")
class ContentHashVersions(Versions):
    """The version is a hash of the content, so writing the same content keeps it."""

    def tag(self, stored: Stored) -> str:
        content = json.dumps([stored.name, stored.fields], sort_keys=True)
        return f'"{hashlib.sha256(content.encode()).hexdigest()[:20]}"'


@variant("weak_versions")
class WeakVersions(Versions):
    """The ETag is weak, and is accepted as it was given."""

    def tag(self, stored: Stored) -> str:
        return f"W/{super().tag(stored)}"


@variant("duplicates_wait")
class DuplicatesWait(Keys):
    """A repeat of a running operation waits for it, and is then answered as a repeat."""

    async def overlapped(self, attempt: Attempt, work: Work) -> Reply:
        while self.identity(attempt) in self.running:
            await asyncio.sleep(0.005)
        return await self.once(attempt, work)


@variant("writes_take_time")
class WritesTakeTime(Keys):
    """A create holds its key for 10 ms, so racing copies find it in progress."""

    async def perform(self, attempt: Attempt, work: Work) -> Reply:
        self.running[self.identity(attempt)] = self.fingerprint(attempt)
        await asyncio.sleep(0.01)
        return await super().perform(attempt, work)


@variant("keys_per_endpoint")
class KeysPerEndpoint(Keys):
    """A key used on another endpoint starts a new operation."""

    def identity(self, attempt: Attempt) -> str:
        return f"{attempt.route}\n{super().identity(attempt)}"


@variant("keys_kept_longer")
class KeysKeptLonger(Keys):
    """Keys are kept for a year."""

    retention_seconds = 365 * 24 * 3600


class _BytesTarget(ManagementTarget):
    def tables(self, signature: str) -> dict[str, Json]:
        tables = super().tables(signature)
        del tables["contract"]["idempotency.fingerprint"]
        return tables


@variant("compares_bytes", _BytesTarget)
class ComparesBytes(Resources):
    """A repeat must have the same body byte for byte. The target file promises no more."""

    def attempt(self, call: Call) -> Attempt:
        attempt = super().attempt(call)
        return replace(attempt, query=attempt.query | {"digest": hashlib.sha256(call.body).hexdigest()})


@variant("validation_first")
class ValidationFirst(Resources):
    """A body is validated before anything is looked up, for hidden and absent objects alike."""

    async def create(self, call: Call, kind: Kind) -> Reply:
        self.inputs.body(call)
        return await super().create(call, kind)

    async def update(self, call: Call, kind: Kind) -> Reply:
        self.inputs.body(call)
        return await super().update(call, kind)


class _CountedIdTarget(ManagementTarget):
    def resource(self, kind: Kind) -> Json:
        return super().resource(kind) | {"absent_id": "999999999"}


@variant("counted_ids", _CountedIdTarget)
class CountedIds(Objects):
    """Ids are 1, 2, 3 and so on. The target file gives an absent id of that form."""

    def new_id(self, prefix: str) -> str:
        return str(self.db.execute("SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence").fetchone()[0])


@variant("always_pending")
class AlwaysPending(Deployer):
    """Every write is pending at first, and settles 30 ms later."""

    def delay(self, environment: str) -> float:
        return max(super().delay(environment), 0.03)


@variant("waits_for_environments")
class WaitsForEnvironments(Api):
    """A write is never pending: its answer waits until every environment has answered."""

    async def answer(self, call: Call, operation: Operation) -> Reply:
        reply = await super().answer(call, operation)
        while call.method != "GET" and reply.body.get("deployment", {}).get("status") == "PENDING":
            await asyncio.sleep(0.01)
            if (stored := self.resources.objects.get(reply.body["id"])) is None:
                break
            reply.body["deployment"] = self.resources.deployer.status(stored)
        return reply


@variant("terse_deployment")
class TerseDeployment(Deployer):
    """Failures come in reverse order, and the field is left out when there are none."""

    def report(self, deliveries: list[Delivery]) -> Json:
        report = super().report(deliveries[::-1])
        return report if report["failures"] else {"status": report["status"]}


@variant("no_retry_after")
class NoRetryAfter(Envelope):
    """A 503 has no Retry-After."""

    def headers(self, call: Call, error: Error) -> dict[str, str]:
        return {} if error.status == 503 else super().headers(call, error)


@variant("redeploy_skips_current")
class RedeploySkipsCurrent(Deployer):
    """An environment that already runs a revision is not asked to confirm it again."""

    def deploy(self, stored: Stored) -> Json:
        running = [
            configuration and configuration["revision"] for configuration in self.applied(stored).values()
        ]
        return self.report([]) if set(running) == {stored.revision} else super().deploy(stored)
