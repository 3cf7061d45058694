"""The last look: deleting whatever a resource's whole list still shows under the run's markers."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple

from conformance.driver.resource import ResourceDriver
from conformance.errors import NoEvidence
from conformance.history.records import Actor, Record
from conformance.inventory import cleanup, ownership, whole_lists
from conformance.inventory.claims import Claim, Place
from conformance.inventory.ownership import Sighting


class _Listed(NamedTuple):
    actor: Actor
    claim: Claim
    id: str | int


class LastLook:
    def __init__(
        self,
        name: str,
        claims: Mapping[Place, Claim],
        opened: Callable[[str], AbstractContextManager[ResourceDriver]],
        delete: Callable[[Iterable[Claim]], None],
    ) -> None:
        self.claims = {place: claim for place, claim in claims.items() if place.resource == name}
        self.readings: dict[Place, Record] = {}
        self.left: list[str] = []
        self.unread: list[str] = []
        self._name, self._opened, self._delete = name, opened, delete

    def take(self) -> None:
        tried: set[_Listed] = set()
        # A list that is paged without saying so gives up its objects one page at a time.
        for _ in range(cleanup.MAX_PASSES):
            with self._opened(self._name) as resource:
                listed = self._read(resource)
                fresh = [each for each in listed if each not in tried]
                tried.update(fresh)
                # Two accounts can each hold an object under one id, so they take turns.
                for actor in dict.fromkeys(each.actor for each in fresh):
                    own = [each for each in fresh if each.actor == actor]
                    for each in own:
                        cleanup.add_listed(each.claim, each.id, actor.name)
                    self._delete(dict.fromkeys(each.claim for each in own))
                if all(_is_held(each) for each in fresh):
                    self._report_undead(resource, [each for each in listed if not _is_held(each)])
                    return
        self.left.append(f"{self._name}: its list went on showing further objects of this run")

    def _read(self, resource: ResourceDriver) -> list[_Listed]:
        listed: list[_Listed] = []
        self.unread = []
        try:
            for actor, scan in whole_lists.read(resource):
                for marker in scan.items:
                    place = Place.of(self._name, marker, {})
                    claim = self.claims.setdefault(place, Claim(self._name, marker))
                    for made in ownership.listed_ids(resource, scan, marker, claim.fields):
                        self.readings.setdefault(place, resource.reading_of(scan, marker, actor))
                        listed.append(_Listed(actor, claim, made))
        except NoEvidence as error:
            self.unread = [f"the list of {self._name} could not be read whole: {error}"]
        return listed

    def _report_undead(self, resource: ResourceDriver, undead: list[_Listed]) -> None:
        """Objects that are listed although their delete succeeded, and that a read goes on showing."""

        def look_again() -> bool:
            undead[:] = [each for each in undead if _may_be_shown(resource, each)]
            return not undead

        timeouts = resource.target.timeouts
        patience = timeouts.ready if resource.resource.ready else timeouts.settle
        # Without a read, a list that only marks what was deleted cannot be told from one that keeps it.
        if resource.has("read") and not resource.poll(look_again, bool, patience):
            count = len({(each.claim, each.id) for each in undead})
            self.left.append(
                f"{self._name} ({count} objects): still shown after a successful delete;"
                " if they are only marked, set gone"
            )


def _is_held(listed: _Listed) -> bool:
    """Then its claim names it."""
    held = listed.claim.objects.get(str(listed.id))
    return held is None or held.standing.may_remain


def _may_be_shown(resource: ResourceDriver, listed: _Listed) -> bool:
    actor, claim, made = listed
    thing = cleanup.handle_of(resource, claim, claim.objects[str(made)])
    try:
        return ownership.look(resource, actor, thing, claim.fields) is Sighting.OURS
    except NoEvidence:
        return True
