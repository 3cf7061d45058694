"""The command's creates: what was there before each, and whether its answer names something new."""

import time
from contextlib import suppress
from dataclasses import dataclass

from conformance.authoring.context import Scope
from conformance.driver.resource import ResourceDriver
from conformance.driver.responses import usable_id
from conformance.errors import NoEvidence
from conformance.history.messages import Exchange
from conformance.history.records import OWNER
from conformance.inventory import namesakes
from conformance.inventory.claims import Borrowed, Claim, Search, Standing, Traits
from conformance.suites.client.trials import ClientCall


@dataclass(frozen=True)
class Census:
    """What others had there just before a create. None: it could not be seen."""

    ids: set[str] | None
    namesakes: set[str] | None
    """The ids of those with the name that the create gives."""
    failure: str = ""
    """Why a declared read or list did not show the namesakes."""


def take_census(
    resource: ResourceDriver, name: str | None, parents: dict[str, str], ours: set[str]
) -> Census:
    alike, failure, named_by_id = None, "", resource.resource.id is None
    if name and (resource.has("list") or (named_by_id and resource.has("read"))):
        try:
            alike = set(map(str, namesakes.named(resource, name, parents))) - ours
        except NoEvidence as error:
            failure = str(error)
    if named_by_id:
        return Census(alike, alike, failure)
    try:
        # A create may update an object that has another name, and give it this one.
        ids = set(map(str, namesakes.listed(resource, None, parents))) - ours
    except NoEvidence:
        return Census(None, alike, failure)
    return Census(ids | (alike or set()), alike, failure)


def traits_sent(step: ClientCall) -> Traits:
    request = step.request
    sent = request.json if request.json is not None else dict(request.form or request.query)
    return namesakes.traits_of(sent)


class OpenCreate:
    """One create, from the line in the ledger that goes before it to the judging of its answer."""

    def __init__(
        self, scope: Scope, resource: ResourceDriver, claim: Claim, step: ClientCall, census: Census
    ) -> None:
        """Raises NoEvidence if it must not be sent."""
        self._holdings, self._inventory = scope.holdings, scope.run.inventory
        self._resource, self._claim, self._step, self._census = resource, claim, step, census
        self._traits = traits_sent(step)
        unique = census.namesakes is not None and namesakes.is_unique(resource, claim.marker)
        self._blind = census.ids is None and not unique
        self._before = census.ids or census.namesakes or set()
        borrowed = self._borrowed = claim.borrowed or Borrowed(nameless=not step.values.get("marker"))
        claim.borrowed = borrowed
        self._holdings.open(claim.resource, claim.marker, claim.parents, OWNER.name)
        if not borrowed.open:
            claim.strangers, borrowed.contested = set(), ""
        # A namesake that has appeared since an earlier open create may be that create's work.
        unsettled = (census.namesakes or set()) - claim.strangers if borrowed.open else set()
        claim.strangers |= self._before - unsettled
        if self._blind or unsettled:
            borrowed.contested = "nothing shows that the object with this name was not there before"
        borrowed.open.append(self._traits)
        borrowed.dated = time.time()
        claim.need_search(Search.AT_END)
        try:
            self._inventory.record(claim, ahead=True)
        except NoEvidence:
            self.made_nothing()
            raise

    def made_nothing(self) -> None:
        self._close()
        self._holdings.close_create(self._claim)
        self._inventory.record(self._claim)

    def _close(self) -> None:
        self._borrowed.open.remove(self._traits)
        if not self._borrowed.open:
            self._claim.search, self._claim.strangers = Search.NEEDLESS, set()

    def reported(self, answer: Exchange) -> str | int | None:
        selector = self._resource.resource.id
        return usable_id(answer.select(selector) if selector else self._claim.marker)

    def was_there_before(self, made: str | int) -> bool:
        return str(made) in self._before

    def not_found(self) -> None:
        self._claim.unfound = True
        self._inventory.record(self._claim)

    def admit(self, made: str | int, *, says_new: bool, replayed: bool) -> None:
        """Give the object that an answer names the standing that the evidence allows.

        Raises NoEvidence if the owner cannot see it.
        """
        resource, claim, borrowed = self._resource, self._claim, self._borrowed
        announced = says_new and not replayed
        if not (resource.has("read") or resource.has("list")):
            self._take_on(made, Standing.OURS if announced else Standing.REPORTED, new=announced, shown=False)
            return
        try:
            found = self._await(made)
        except NoEvidence:
            self._take_on(made, Standing.REPORTED, new=announced or bool(self._census.ids), shown=False)
            raise
        if not found:
            # An owner who cannot see the object would get a 404 for its delete, and take it for gone.
            self.not_found()
            raise NoEvidence(
                f"the owner cannot read the {claim.resource} {made} that the command created: give both the "
                "same account or, if the command signs a fixed key, put CONFORMANCE_RUN in that key"
            )
        shown = not borrowed.nameless and namesakes.shows_name(resource, found[made], claim.marker, made)
        unlisted = not self._blind and self._list_can_show(made)
        # A server may rewrite a name, and a command may give none. Then all else must say that it is new.
        nameless = borrowed.nameless and not replayed and (says_new or unlisted)
        renamed = (
            announced and unlisted and namesakes.could_be_renamed(found[made], claim.marker, self._traits)
        )
        own = (shown and (announced or unlisted)) or renamed or nameless
        borrowed.shown[str(made)] = {
            name: values for name, values in namesakes.traits_of(found[made]).items() if name in self._traits
        }
        self._take_on(made, Standing.OURS if own else Standing.REPORTED, new=own, shown=shown)

    def _await(self, made: str | int) -> namesakes.Objects:
        resource, claim = self._resource, self._claim

        def look() -> namesakes.Objects:
            return namesakes.at(resource, claim.marker, claim.parents, made)

        def patiently() -> namesakes.Objects:
            with suppress(NoEvidence):
                return look()
            return {}

        return resource.poll(patiently, bool, self._lag) or look()

    @property
    def _lag(self) -> float:
        listing = self._resource.resource.listing
        return max(self._resource.target.timeouts.list, listing.lag if listing else 0)

    def _list_can_show(self, made: str | int) -> bool:
        """A list that shows nothing, whatever is there, says nothing of what was there before."""
        resource, claim = self._resource, self._claim
        if self._census.ids or resource.resource.id is None:
            return True
        name = claim.marker if self._census.ids is None else None
        with suppress(NoEvidence):
            return resource.poll(
                lambda: str(made) in map(str, namesakes.listed(resource, name, claim.parents)),
                bool,
                self._lag,
            )
        return False

    def _take_on(self, made: str | int, standing: Standing, *, new: bool, shown: bool) -> None:
        doubted = self._borrowed.doubted
        doubted[:] = [each for each in doubted if each != str(made)] + ([] if new else [str(made)])
        self._close()
        self._holdings.admit(self._claim, made, OWNER.name, standing, marked=shown)
        self._step.made = made if new else None
