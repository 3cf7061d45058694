"""Holding examples in step around a control."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

from conformance.errors import Disturbed


class ControlBarrier:
    """Examples of one requirement that share each switch of a control, instead of queueing for it."""

    def __init__(self, size: int) -> None:
        self._members = size
        self._waiting: list[_Wish] = []
        self._changed = threading.Condition()

    def meet(self, step: Hashable, action: Callable[[], Any], *, undoing: bool = False) -> Any:
        """Wait for every member, then have the action done once, and give all who asked for it its result."""
        wish = _Wish(step, action, undoing)
        with self._changed:
            self._waiting.append(wish)
            self._act_if_complete()
            self._changed.wait_for(lambda: wish.done)
        if wish.error:
            raise wish.error
        return wish.result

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
        results = {}
        for step, wish in granted.items():
            try:
                results[step] = wish.action()
            except Exception as error:
                errors[step] = error
        for wish in wishes:
            wish.error = errors.get(
                wish.step, Disturbed("examples that ran together needed different controls")
            )
            wish.result, wish.done = results.get(wish.step), True
        self._changed.notify_all()


class _Wish:
    def __init__(self, step: Hashable, action: Callable[[], Any], undoing: bool) -> None:
        self.step, self.action, self.undoing = step, action, undoing
        self.error: Exception | None = None
        self.result: Any = None
        self.done = False
