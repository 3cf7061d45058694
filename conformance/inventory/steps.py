"""The set-up steps that a run has taken, and their undoing."""

from collections.abc import Mapping
from itertools import count
from typing import Any

from conformance.driver.driver import Driver
from conformance.errors import NoEvidence
from conformance.history.delivery import Mishap
from conformance.history.messages import Request
from conformance.history.records import Record
from conformance.inventory.ledger import Ledger
from conformance.inventory.ownership import Sighting
from conformance.spec.operations import Action
from conformance.spec.placeholders import slots
from conformance.transport.sender import ESSENTIAL_REPEATABLE, Sending

UNDO_RESENDS = 2
_UNDOING = Sending(essential=True, makes_contact=True)


class Steps:
    def __init__(self, driver: Driver, ledger: Ledger) -> None:
        self._driver, self._ledger = driver, ledger
        self._owed: dict[int, Mapping[str, Any] | None] = {}
        """By index: what the step captured, or None while its outcome is unknown."""
        self._recalled = False
        self._doubts: dict[int, str] = {}

    def take(self, index: int) -> None:
        """Raises NoEvidence unless the step succeeds and finds all that it captures."""
        driver, step, setting = self._driver, self._driver.target.setup[index], f"setup.{index}"
        if step.undo:
            self._owe(index, None)
        record = self._perform(index)
        exchange = record.exchange
        if not record.accepted:
            harmless = not record.may_have_written or exchange.mishap is Mishap.UNSENT
            if step.undo and harmless and index not in self._doubts:
                self._paid(index)
            raise NoEvidence(f"{setting} failed: {exchange.error or exchange.status}")
        values = {name: exchange.select(selector) for name, selector in step.capture.items()}
        found = {name: value for name, value in values.items() if type(value) in (str, int) and value != ""}
        public = driver.capture(found)
        if step.undo:
            self._owed[index] = public
            self._owe(index, public)
        for name in values.keys() - found.keys():
            raise NoEvidence(f"{setting}.capture.{name}: {step.capture[name]} finds nothing in the answer")

    def _perform(self, index: int) -> Record:
        driver, step, setting = self._driver, self._driver.target.setup[index], f"setup.{index}"
        # One without an undo leaves nothing, and a PUT that is sent twice makes one thing.
        if not step.undo or step.method == "PUT":
            return driver.perform(step, setting, how=ESSENTIAL_REPEATABLE)
        record = driver.perform(step, setting)
        reachable = driver.sender.breaker.time_for_contact() > 0
        if record.in_doubt and record.exchange.mishap is not Mishap.UNSENT and reachable:
            self._doubts[index] = (
                f"{setting} was sent again after it got {record.exchange.error or record.exchange.status},"
                " and what its first try may have made is not known"
            )
            record = driver.perform(step, setting)
        return record

    def recall(self, steps: Mapping[int, Mapping[str, Any] | None]) -> None:
        """Take over the steps of a run that has ended, and log in again as it did."""
        self._owed, self._recalled = dict(steps), True
        for index, step in enumerate(self._driver.target.setup):
            if not step.undo:
                self.take(index)
            self._driver.capture(steps.get(index) or {})

    def undo_all(self) -> list[str]:
        """Returns a line for each step that may not have been undone."""
        # An undo that names the run's id, and nothing captured, reaches what either try made.
        steps = self._driver.target.setup
        failures = [
            doubt
            for index, doubt in self._doubts.items()
            if (undo := steps[index].undo) and any(map(undo.uses, steps[index].capture))
        ]
        for index in sorted(self._owed, reverse=True):
            try:
                self._undo(index)
                self._paid(index)
            except NoEvidence as error:
                failures.append(str(error))
        return failures

    def _undo(self, index: int) -> None:
        driver, setting, steps = self._driver, f"setup.{index}.undo", self._driver.target.setup
        undo = steps[index].undo if index < len(steps) else None
        if undo is None:
            raise NoEvidence(f"setup.{index} is not undone, since the target file no longer has its undo")
        breaker = driver.sender.breaker
        for attempt in count():
            sighting = self._look(index, undo, sent=attempt > 0)
            if sighting is Sighting.OTHER or (
                sighting is Sighting.NOTHING and undo.caller in driver.rejected
            ):
                raise NoEvidence(
                    f"setup.{index} is not undone, since nothing shows that this run made what is there"
                )
            if sighting is Sighting.NOTHING:
                return
            done = driver.perform(undo, setting, how=_UNDOING)
            # Some APIs tell a caller whose token has expired that nothing is there.
            if done.accepted or (done.exchange.status in (404, 410) and undo.caller not in driver.rejected):
                return
            worth_trying = attempt < UNDO_RESENDS and breaker.time_for_contact() > 0
            if not (done.in_doubt and (worth_trying or breaker.may_recover)):
                break
            driver.halt.pause(min(0.1 * attempt, 1), essential=True)
        raise NoEvidence(f"{setting} failed: {done.exchange.error or done.exchange.status}")

    def _look(self, index: int, undo: Action, *, sent: bool) -> Sighting:
        """What an undo would reach. OTHER stands for all that is not known to be ours."""
        driver = self._driver
        values = {slot.name: str(driver.named.get(slot.name, "")) for slot in undo.slots}
        own = [slot for slot in undo.slots if driver.run_id in values[slot.name]]
        # An id from a ledger, or one whose undo was `sent` already, may have been given out again.
        stale = (self._recalled or sent) and any(
            self._is_captured(name) and driver.run_id not in value for name, value in values.items()
        )
        if any(not stale or slot.location[0] == "path" for slot in own):
            return Sighting.OURS
        if self._owed[index] is None:
            return Sighting.OTHER
        if not stale:
            return Sighting.OURS
        if undo.method != "DELETE" or not all(values.values()):
            return Sighting.OTHER
        look = Request.of(undo, driver.named)
        read = driver.send_upkeep(
            Request("GET", look.path, look.query, look.headers),
            undo.caller or "",
            "read",
            ESSENTIAL_REPEATABLE,
        )
        if read.exchange.status in (404, 410):
            return Sighting.NOTHING
        shown = read.accepted and driver.run_id in read.exchange.text.lower()
        return Sighting.OURS if shown else Sighting.OTHER

    def _is_captured(self, name: str) -> bool:
        """Directly, or as a part of a parent."""
        parent = self._driver.target.parents.get(name)
        sources = [slot.name for slot in slots(parent.value)] if parent else []
        return any(each in self._driver.captured for each in (name, *sources))

    def _owe(self, index: int, captured: dict[str, Any] | None) -> None:
        try:
            self._ledger.step(index, captured)
        except OSError as error:
            raise NoEvidence(f"the ledger cannot be written: {error.strerror}") from None
        self._owed[index] = captured

    def _paid(self, index: int) -> None:
        del self._owed[index]
        self._ledger.step_undone(index)
