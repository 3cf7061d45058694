"""A keyed delete. Done twice, it is refused, or removes a later object of the same name."""

from __future__ import annotations

from conformance.driver.violations import Violation
from conformance.suites.api.writes.base import ObjectWrite


class Delete(ObjectWrite):
    _has_successor = False

    def prepare(self) -> None:
        super().prepare()
        self.api.reserve(self.thing)

    @property
    def may_reach_another(self) -> bool:
        """Whether a repeat may be sent only after a look at what has its id by then."""
        return self.first.marker not in str(self.thing.id)

    def has_taken_effect(self, *, patiently: bool = True) -> bool:
        return self._is_there() if self._has_successor else self._goes(patiently=patiently)

    def shows_second_effect(self) -> bool:
        return self._has_successor and self._goes()

    def _goes(self, *, patiently: bool = True) -> bool:
        api, limits = self.api, self.api.target.timeouts
        seconds = (limits.ready if api.resource.ready else limits.settle) * patiently
        read = api.driver.poll(self.read, api.has_gone, seconds)
        if not (gone := api.has_gone(read)):
            read.require_success()
        return gone

    def arm(self) -> None:
        api = self.api
        if self.first.marker in str(self.thing.id):
            again = self.caller.create(self.first)
            if again.ok and str(again.id) == str(self.thing.id):
                api.reserve(api.thing(again, self.first))
                self.writes.append("create")
                self._has_successor = self._is_there()

    def _is_there(self) -> bool:
        is_gone = self.api.driver.is_gone
        return self.api.driver.poll(lambda: not is_gone(self.read()), bool, self.patience(True))

    def expect_own_effect(self, what: str) -> None:
        if not self.has_taken_effect():
            harm = (
                "deleted a later object of the same name" if self._has_successor else "left the object there"
            )
            raise Violation(f"{what} {harm}")
