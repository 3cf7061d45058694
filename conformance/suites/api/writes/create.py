"""A keyed create, whose effect is an object in the list."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conformance.suites.api.writes.base import KeyedWrite

if TYPE_CHECKING:
    from conformance.driver.calls import Call, ObjectHandle
    from conformance.driver.parameters import Parameters


class Create(KeyedWrite):
    creates = True

    def build(self, values: Parameters, key: str) -> Call:
        return self.api.calls.create(values, key)

    def subject(self) -> ObjectHandle | None:
        return self.api.known(self.first)

    def has_taken_effect(self, *, patiently: bool = True) -> bool:
        return bool(self.api.readback.count(self.caller, self.first, expected=int(patiently)))

    def expect_own_effect(self, what: str) -> None:
        self.api.expect_objects(self.first, 1, what)

    def expect_no_second_effect(self, what: str) -> None:
        if self.api.readback.count(self.caller, self.first, expected=0) > 1:
            self.expect_own_effect(what)

    def other_request(self) -> Call | None:
        """None unless the caps allow for the object that it might make."""
        api = self.api
        possible = api.target.limits.alive != 2 and not api.resource.named_in_path
        return api.calls.create(api.another(self.first), self.key) if possible else None
