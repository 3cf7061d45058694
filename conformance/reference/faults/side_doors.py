"""Faults that give a hidden object away through a search, a reference or the time that a refusal takes."""

import asyncio

from conformance.reference.core.messages import Call, Refusal, Reply
from conformance.reference.faults.registry import fault
from conformance.reference.faults.tools import hidden
from conformance.reference.management.access import Access
from conformance.reference.management.directory import Directory
from conformance.reference.management.model import MEMBERS, PROXY, Kind
from conformance.reference.management.resources import Resources


@fault("search_shows_hidden", "masking.search")
class SearchShowsHidden(Directory):
    """A search goes through every project, whoever asks."""

    def searched(self, call: Call) -> list[str]:
        return list(MEMBERS)


@fault("search_counts_hidden", "masking.search")
class SearchCountsHidden(Directory):
    """A search leaves hidden objects out of its items, but not out of its total."""

    async def search(self, call: Call) -> Reply:
        reply = await super().search(call)
        reply.body["total"] = sum(
            self.objects.count(PROXY.name, each, call.query.get("q")) for each in MEMBERS
        )
        return reply


@fault("reference_worded_otherwise", "masking.reference")
class ReferenceWordedOtherwise(Access):
    """An upstream of another project is refused in other words than one that does not exist."""

    def require_upstream(self, call: Call, id: str) -> None:
        if self.objects.get(id) is None:
            raise Refusal("bad_request", "upstream does not exist.")
        super().require_upstream(call, id)


@fault("reference_to_hidden_accepted", "masking.reference")
class ReferenceToHiddenAccepted(Access):
    """An upstream need only exist."""

    def require_upstream(self, call: Call, id: str) -> None:
        if self.objects.get(id) is None:
            super().require_upstream(call, id)


@fault("hidden_refused_slowly", "masking.timing")
class HiddenRefusedSlowly(Resources):
    """Refusing an object that exists takes 10 ms longer."""

    async def read(self, call: Call, kind: Kind) -> Reply:
        if hidden(self, call):
            await asyncio.sleep(0.01)
        return await super().read(call, kind)
