"""What is sent out when a secret is issued. It is kept for as long as its credential."""

from conformance.reference.core.messages import Call, Reply
from conformance.reference.core.objects import Stored
from conformance.reference.core.server import Part, uses
from conformance.reference.management.access import Access
from conformance.reference.management.inputs import NOTIFICATIONS_QUERY, Inputs

SHOWN = 100


class Notifier(Part):
    access = uses(Access)
    inputs = uses(Inputs)

    def send(self, stored: Stored, event: str) -> None:
        self.db.execute(
            "INSERT INTO notifications VALUES (?, ?, ?, ?)", (stored.id, stored.parent, stored.name, event)
        )

    async def latest(self, call: Call) -> Reply:
        project, name = self.access.project(call), self.inputs.query(call, NOTIFICATIONS_QUERY).get("name")
        where, values = (
            ("parent = ?", [project]) if name is None else ("parent = ? AND name = ?", [project, name])
        )
        rows = self.db.execute(
            f"SELECT name, event FROM notifications WHERE {where} ORDER BY rowid DESC LIMIT ?",
            (*values, SHOWN),
        )
        return Reply(200, {"items": [{"name": name, "event": event} for name, event in rows]})
