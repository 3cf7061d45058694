"""Controls: switching them, and holding examples in step around them."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

from conformance.authoring.outcomes import NoEvidence
from conformance.spec.target import Switch

if TYPE_CHECKING:
    from conformance.authoring.context import Site

OFF_ATTEMPTS = 4
State = dict[str, Any]
"""A control's `name` and its `arguments`."""


class ControlPanel:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._on: list[State] = []
        self._lock = threading.RLock()
        self.stuck = False

    def switch_on(self, state: State) -> None:
        with self._lock:
            self._site.sender.pause(0)
            # Recorded first: a request whose answer is lost may still have had its effect.
            self._on.append(state)
            self._site.ledger.write(on=state)
            switch = self._switch(state)
            self._site.require(switch.on, f"controls.{state['name']}.on", state["arguments"])
        self._site.sender.pause(switch.delay)

    def switch_off(self, state: State) -> None:
        with self._lock:
            if state in self._on:
                self.force_off(state)
                self._on.remove(state)

    def force_off(self, state: State) -> bool:
        """A control that stays on halts the run, since every later answer would be about it."""
        switch, setting = self._switch(state), f"controls.{state['name']}.off"
        for attempt in range(OFF_ATTEMPTS):
            try:
                self._site.require(switch.off, setting, state["arguments"])
            except NoEvidence as error:
                problem = f"{state['name']} may still be on: {error}"
                time.sleep(0.2 * attempt)
            else:
                self._site.ledger.write(off=state)
                time.sleep(switch.delay)
                return True
        self.stuck = True
        self._site.problems.append(problem)
        self._site.sender.halt(problem)
        return False

    def release(self) -> None:
        """Switch off whatever this process switched on."""
        with self._lock:
            for state in self._on[::-1]:
                self.switch_off(state)

    def every_state(self) -> list[State]:
        environments = [{"environment": name} for name in self._site.target.deployment.environments]
        return [
            {"name": name, "arguments": arguments}
            for name, control in self._site.target.controls
            if isinstance(control, Switch)
            for arguments in (environments if name.startswith("environment") else [{}])
        ]

    def _switch(self, state: Mapping[str, Any]) -> Switch:
        switch = getattr(self._site.target.controls, state["name"], None)
        if not isinstance(switch, Switch):
            raise NoEvidence(f"the target file has no control {state['name']}")
        return switch


class ControlBarrier:
    """Examples of one requirement that share each switch of a control, instead of queueing for it."""

    def __init__(self, size: int) -> None:
        self._members = size
        self._waiting: list[_Wish] = []
        self._changed = threading.Condition()

    def meet(self, step: Hashable, action: Callable[[], None], *, undoing: bool = False) -> None:
        """Wait for every member, then have the action done once for all who asked for this step."""
        wish = _Wish(step, action, undoing)
        with self._changed:
            self._waiting.append(wish)
            self._act_if_complete()
            self._changed.wait_for(lambda: wish.done)
        if wish.error:
            raise wish.error

    def leave(self) -> None:
        with self._changed:
            self._members -= 1
            self._act_if_complete()

    def _act_if_complete(self) -> None:
        if not self._waiting or len(self._waiting) < self._members:
            return
        wishes, self._waiting = self._waiting, []
        granted = {wish.step: wish for wish in wishes if wish.undoing} or {wishes[0].step: wishes[0]}
        errors: dict[Hashable, Exception | None] = dict.fromkeys(granted)
        for step, wish in granted.items():
            try:
                wish.action()
            except Exception as error:
                errors[step] = error
        for wish in wishes:
            wish.error = errors.get(
                wish.step, NoEvidence("examples that ran together needed different controls")
            )
            wish.done = True
        self._changed.notify_all()


class _Wish:
    def __init__(self, step: Hashable, action: Callable[[], None], undoing: bool) -> None:
        self.step, self.action, self.undoing = step, action, undoing
        self.error: Exception | None = None
        self.done = False
