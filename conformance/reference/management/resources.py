"""The operations on proxies and credentials.

Each checks in the same order: visibility, permission, input, then the key or version.
"""

import hashlib
import secrets

from conformance.reference.core import schema
from conformance.reference.core.keys import Attempt, Keys, Work
from conformance.reference.core.messages import Call, Json, Refusal, Reply
from conformance.reference.core.objects import Objects, Stored
from conformance.reference.core.server import Part, uses
from conformance.reference.management.access import Access
from conformance.reference.management.deployment import Deployer
from conformance.reference.management.inputs import CHARGE, CREATE_QUERY, LIST_QUERY, Inputs
from conformance.reference.management.model import CREDENTIAL, Kind
from conformance.reference.management.notifications import Notifier
from conformance.reference.management.versions import Versions

HISTORY_LENGTH = 100


class Resources(Part):
    access = uses(Access)
    deployer = uses(Deployer)
    inputs = uses(Inputs)
    keys = uses(Keys)
    notifier = uses(Notifier)
    objects = uses(Objects)
    versions = uses(Versions)

    page_size = 50

    async def create(self, call: Call, kind: Kind) -> Reply:
        self.access.project(call)
        self.access.require_write(call)
        attempt = self.attempt(call)
        return await self.keys.once(attempt, lambda: self.insert(call, kind, attempt))

    async def read(self, call: Call, kind: Kind) -> Reply:
        stored = self.access.find(call, kind)
        reply = self.show(call, kind, stored)
        if kind.deployed:
            reply.body["deployment"] = self.deployer.status(stored)
        return reply

    async def search(self, call: Call, kind: Kind) -> Reply:
        project = self.access.project(call)
        query = self.inputs.query(call, LIST_QUERY)
        size = query.get("limit", self.page_size)
        found = self.objects.page(
            kind.name, project, query.get("name"), size + 1, after=query.get("cursor", 0)
        )
        items = [self.view(call, stored) for stored in found[:size]]
        cursor = str(found[size - 1].position) if len(found) > size else None
        return Reply(200, {"items": items, "nextCursor": cursor})

    async def update(self, call: Call, kind: Kind) -> Reply:
        # The version is compared inside the transaction that writes, so only one racing writer wins.
        def work() -> Reply:
            current = self.access.find_to_change(call, kind)
            body = self.inputs.body(call)
            if kind.versioned:
                self.versions.require_current(call, current)
            return self.replace(call, kind, current, body)

        return await self.change(call, work)

    async def delete(self, call: Call, kind: Kind) -> Reply:
        def work() -> Reply:
            current = self.access.find_to_change(call, kind)
            if kind.versioned:
                self.versions.require_current(call, current)
            self.objects.delete(current)
            if kind.deployed:
                return Reply(200, {"id": current.id, "deployment": self.deployer.withdraw(current)})
            return Reply(204)

        return await self.change(call, work)

    async def charge(self, call: Call, kind: Kind) -> Reply:
        def work() -> Reply:
            current = self.access.find_to_change(call, kind)
            schema.check(body := schema.parse_json(call), CHARGE, "body")
            reply = self.amend(
                call, kind, current, {"charged": current.fields.get("charged", 0) + body["amount"]}
            )
            self.notifier.send(current, "charged")
            return reply

        return await self.change(call, work)

    async def rotate(self, call: Call, kind: Kind) -> Reply:
        def work() -> Reply:
            current, secret = self.access.find_to_change(call, kind), _new_secret()
            fields = self.secret_fields(secret) | {"rotations": current.fields.get("rotations", 0) + 1}
            reply = self.amend(call, kind, current, fields)
            self.notifier.send(current, "rotated")
            return Reply(200, reply.body | {"secret": secret})

        return await self.change(call, work)

    async def change(self, call: Call, work: Work) -> Reply:
        """A write to an object. Its key comes before the object, which the first attempt may have deleted."""
        if self.takes_key(call):
            return await self.keys.once(self.attempt_to_change(call), work)
        await self.server.hold_write()
        with self.db.transaction():
            return work()

    def takes_key(self, call: Call) -> bool:
        """It is optional here. One who may not write is refused as if there were none."""
        return self.access.permission(call) == "write" and bool(self.inputs.key(call))

    async def redeploy(self, call: Call, kind: Kind) -> Reply:
        with self.db.transaction():
            return self.publish(call, kind, self.access.find_to_change(call, kind))

    async def history(self, call: Call, kind: Kind) -> Reply:
        rows = self.db.execute(
            "SELECT revision, author FROM revisions WHERE object = ? ORDER BY revision DESC LIMIT ?",
            (self.access.find(call, kind).id, HISTORY_LENGTH),
        )
        return Reply(200, {"items": [{"revision": revision, "author": author} for revision, author in rows]})

    async def applied(self, call: Call, kind: Kind) -> Reply:
        return Reply(200, self.deployer.applied(self.access.find(call, kind)))

    def attempt(self, call: Call) -> Attempt:
        body, query = self.inputs.body(call), self.inputs.query(call, CREATE_QUERY)
        return Attempt(call.caller, self.inputs.key(call), f"{call.method} {call.path}", query, body)

    def attempt_to_change(self, call: Call) -> Attempt:
        try:
            body = schema.parse_json(call)
        except Refusal:
            body = call.body.hex()  # The work refuses it, if it matters.
        return Attempt(call.caller, self.inputs.key(call), f"{call.method} {call.path}", {}, {"sent": body})

    def insert(self, call: Call, kind: Kind, attempt: Attempt) -> Reply:
        fields = _settings(attempt.body) | {"label": attempt.query.get("label", "")}
        shown_once = {}
        if "upstream" in attempt.query:
            self.access.require_upstream(call, attempt.query["upstream"])
        if kind.has_secret:
            shown_once["secret"] = secret = _new_secret()
            fields |= self.secret_fields(secret)
        stored = self.objects.insert(
            kind.name, kind.prefix, call.params["project"], attempt.body["name"], fields
        )
        self.log_revision(call, stored)
        if kind.has_secret:
            self.notifier.send(stored, "issued")
        reply = self.publish(call, kind, stored)
        return Reply(201, reply.body | shown_once, reply.headers | {"Location": f"{call.path}/{stored.id}"})

    def replace(self, call: Call, kind: Kind, current: Stored, body: Json) -> Reply:
        settings = {
            name: value for name, value in _settings(body).items() if call.method != "PATCH" or name in body
        }
        stored = self.objects.update(current, body["name"], current.fields | settings)
        self.log_revision(call, stored)
        return self.publish(call, kind, stored)

    def amend(self, call: Call, kind: Kind, current: Stored, fields: Json) -> Reply:
        stored = self.objects.update(current, current.name, current.fields | fields)
        self.log_revision(call, stored)
        return self.publish(call, kind, stored)

    def secret_fields(self, secret: str) -> Json:
        """Enough to recognise the secret later, and not enough to show it."""
        return {"secretHash": hashlib.sha256(secret.encode()).hexdigest()}

    def log_revision(self, call: Call, stored: Stored) -> None:
        self.db.execute("INSERT INTO revisions VALUES (?, ?, ?)", (stored.id, stored.revision, call.caller))

    def publish(self, call: Call, kind: Kind, stored: Stored) -> Reply:
        """Answer a write. It is a success however the deployment goes, because the change is stored."""
        reply = self.show(call, kind, stored)
        if kind.deployed:
            reply.body["deployment"] = self.deployer.deploy(stored)
        return reply

    def show(self, call: Call, kind: Kind, stored: Stored) -> Reply:
        return Reply(
            200, self.view(call, stored), self.versions.headers(call, stored) if kind.versioned else {}
        )

    def view(self, call: Call, stored: Stored) -> Json:
        public = {field: stored.fields[field] for field in ("note", "limits", "label")}
        if stored.kind == CREDENTIAL.name:
            public |= {field: stored.fields.get(field, 0) for field in ("charged", "rotations")}
        return {"id": stored.id, "name": stored.name} | public


def _new_secret() -> str:
    return f"sk_{secrets.token_hex(24)}"


def _settings(body: Json) -> Json:
    return {"note": body.get("note", ""), "limits": body.get("limits", {})}
