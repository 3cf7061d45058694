"""Reading what a write must carry: a version that is required, or the object to send back."""

from collections.abc import Callable
from typing import Any

from conformance.driver.calls import Basis, ObjectHandle
from conformance.driver.capabilities import Capabilities
from conformance.driver.responses import Response
from conformance.errors import Disturbed
from conformance.history.records import Actor
from conformance.spec.contract import Versions
from conformance.spec.effects import Effect
from conformance.spec.placeholders import map_strings
from conformance.spec.target import Resource


class ReadBases:
    def __init__(
        self,
        resource: Resource,
        versions: Versions | None,
        capabilities: Capabilities,
        read: Callable[[ObjectHandle, Actor], Response],
    ) -> None:
        self._sends_back = resource.update.sends_back if resource.update else None
        self._versions, self._capabilities, self._read = versions, capabilities, read
        self.latest: list[Any] = []
        """The last basis that was read, and then the id and the marker of its object."""

    def needs_version(self, effect: Effect) -> bool:
        if self._versions and effect is Effect.DELETES:
            return self._versions.required_on_delete or self._capabilities.delete_needs_version
        return bool(self._versions and effect is Effect.UPDATES and self._versions.required)

    def of(self, thing: ObjectHandle) -> Basis:
        read = None if thing.absent else self._read(thing, Actor(thing.maker))
        if read and read.in_doubt:
            raise Disturbed(f"the read that a write depends on got {read}")
        if read and read.ok and (read.version is not None or self._sends_back):
            self.latest = [read.version, read.exchange.select(self._sends_back), thing.id, thing.marker]
            return Basis(*self.latest[:2])
        return self._made_up(thing)

    def _made_up(self, thing: ObjectHandle) -> Basis:
        """Where there is nothing to read, the write must still be well formed, and name no other object."""
        if not (sample := self.latest or self._capabilities.sample_basis):
            return Basis()
        version, document, made, marker = sample

        def renamed(text: str, _: object) -> Any:
            return str(thing.id) if text == str(made) else text.replace(marker, thing.marker)

        document = map_strings(document, renamed)
        if isinstance(document, dict) and isinstance(made, int):
            document = {name: thing.id if value == made else value for name, value in document.items()}
        return Basis(version, document)
