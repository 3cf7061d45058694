"""A keyed update. Done twice, it undoes whatever came in between, and moves the version again."""

from __future__ import annotations

import time

from conformance.driver.parameters import Edit
from conformance.driver.violations import Violation
from conformance.suites.api.versions import current_version, write_patiently
from conformance.suites.api.writes.base import ObjectWrite

STEADY_ROUNDS = 3
LONGEST_WATCH_SECONDS = 1


class Update(ObjectWrite):
    def prepare(self) -> None:
        super().prepare()
        self._own = self._latest = self.api.edit(self.thing)
        self.use(self._own)

    def make_conditional(self) -> None:
        """A repeat then carries a version that its own first use has made stale."""
        self.call = self.api.calls.conditional(self.call, current_version(self.api, self.thing))

    def has_taken_effect(self, *, patiently: bool = True) -> bool:
        return self._holds(self._latest, patiently=patiently)

    def _holds(self, edit: Edit, *, patiently: bool = True) -> bool:
        api = self.api
        return api.driver.poll(
            lambda: api.shows(self.read().require_success(), edit), bool, self.patience(patiently)
        )

    def shows_second_effect(self) -> bool:
        return self._holds(self._own)

    def arm(self) -> None:
        self._latest = self._write_another()
        self.writes.append(self.name)

    def _write_another(self) -> Edit:
        api, edit = self.api, self.api.edit(self.thing)
        self._last_answer = write_patiently(
            api, api.calls.update(self.thing, edit), self.caller
        ).require_success()
        api.readback.require_stored(self.thing, edit, self.caller)
        return edit

    def expect_own_effect(self, what: str) -> None:
        if not self._holds(self._latest):
            if self.armed:
                raise Violation(f"{what} changed the object again, and undid a later update")
            raise Violation(f"after {what}, no read shows the update's values")
        if not self.armed and self.api.promises("versions"):
            self._expect_one_version(what)

    def _expect_one_version(self, what: str) -> None:
        answers = [each for each in self.sent() if each.ok and each.version is not None]
        versions = {str(each.version) for each in answers}
        if answers and len(versions | {str(self.read().version)}) > 1:
            mark = self.api.scope.history.mark()
            steady = self._is_steady(min(time.monotonic() - self._began, LONGEST_WATCH_SECONDS))
            self.api.scope.history.set_aside(mark)
            if steady:
                raise Violation(f"{what} moved the object's version more than once")

    def _is_steady(self, seconds: float) -> bool:
        """Whether the version that one update reports is what later reads show. A server may move it."""
        for _ in range(STEADY_ROUNDS):
            self._latest = self._write_another()
            self.writes.append(self.name)
            self.api.driver.pause(seconds)
            if self._last_answer.version != self.read().version:
                return False
        return True
