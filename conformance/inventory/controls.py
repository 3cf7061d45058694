"""The controls that a run has switched on, and their way back."""

import logging
import threading
import time
from collections.abc import Iterator

from conformance.driver.driver import Driver
from conformance.errors import NoEvidence
from conformance.history.records import ControlState
from conformance.inventory.ledger import Ledger
from conformance.spec.control_kinds import CONTROL_KINDS
from conformance.spec.target import Switch

OFF_ATTEMPTS = 4
_log = logging.getLogger(__name__)


class ControlPanel:
    def __init__(self, driver: Driver, ledger: Ledger) -> None:
        self.stuck: list[str] = []
        """A line for each control that may still be on."""
        self._driver, self._ledger = driver, ledger
        self._lock = threading.RLock()

    def switch_on(self, state: ControlState) -> None:
        driver = self._driver
        with self._lock:
            driver.halt.pause()
            switch = self._switch(state)
            # Recorded first: a request whose response is lost may still have had its effect.
            try:
                self._ledger.control_on(state)
            except OSError as error:
                driver.halt.stop(f"the ledger cannot be written: {error.strerror}")
                driver.halt.pause()
            driver.controls_on += (state,)
            _log.info("switching %s on", _named(state))
            driver.require(switch.on, f"controls.{state.name}.on", dict(state.arguments))
        driver.halt.pause(switch.delay)

    def switch_off(self, state: ControlState) -> None:
        with self._lock:
            if state in self._driver.controls_on:
                self.force_off(state)
                self._driver.controls_on = tuple(each for each in self._driver.controls_on if each != state)

    def force_off(self, state: ControlState) -> bool:
        """A control that stays on halts the run, since every later response would be about it."""
        _log.info("switching %s off", _named(state))
        for attempt in range(OFF_ATTEMPTS):
            try:
                switch = self._switch(state)
                self._driver.require(switch.off, f"controls.{state.name}.off", dict(state.arguments))
            except NoEvidence as error:
                problem = f"{_named(state)} may still be on: {error}"
                time.sleep(0.2 * attempt)
            else:
                self._ledger.control_off(state)
                time.sleep(switch.delay)
                return True
        self.stuck.append(problem)
        self._driver.halt.stop(problem)
        return False

    def release(self) -> None:
        """Switch off whatever this process switched on."""
        with self._lock:
            for state in self._driver.controls_on[::-1]:
                self.switch_off(state)

    def every_state(self) -> Iterator[ControlState]:
        target = self._driver.target
        for name, control in target.controls:
            if isinstance(control, Switch) and (placeholder := CONTROL_KINDS[name].placeholder):
                yield from (
                    ControlState(name, ((placeholder, each),)) for each in target.deployment.environments
                )
            elif isinstance(control, Switch):
                yield ControlState(name)

    def _switch(self, state: ControlState) -> Switch:
        switch = getattr(self._driver.target.controls, state.name, None)
        if not isinstance(switch, Switch):
            raise NoEvidence(f"the target file has no control {state.name}")
        return switch


def _named(state: ControlState) -> str:
    return state.name + "".join(f" for {value}" for _, value in state.arguments)
