"""Examples from Hypothesis: drawn ahead so that they can run together, and shrunk afterwards."""

import threading
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from conformance.authoring.draws import HYPOTHESIS_LOCK, Draw
from conformance.authoring.requirements import Requirement
from conformance.spec.target import Values

POOL_SIZES = {"quick": 4, "standard": 24, "deep": 240}
Example = Mapping[str, Any]


class _Fails(Exception):
    pass


class _Enough(BaseException):
    """Hypothesis lets this through."""


class Drawing:
    """One pool for each strategy, shared by the requirements; each starts at its own place in it."""

    def __init__(self, seed: int, depth: str, bounds: Values) -> None:
        self._seed, self._size, self._bounds = seed, POOL_SIZES[depth], bounds
        self._pools: dict[Any, list[Any]] = {}
        self._lock = threading.Lock()

    def example(self, requirement: Requirement, subject: str, number: int) -> Example:
        def pick(name: str, draw: Any) -> Any:
            pool = self._pool(draw)
            return pool[(zlib.crc32(f"{requirement.id} {subject} {name}".encode()) + number) % len(pool)]

        return {name: pick(name, draw) for name, draw in requirement.draws.items()}

    def shrink(
        self, requirement: Requirement, failing: Example, fails: Callable[[Example], bool | None]
    ) -> None:
        """Offer smaller examples to `fails`, until none is left or it returns None."""
        best = dict(failing)

        def accept(name: str, value: Any) -> bool:
            verdict = fails(best | {name: value})
            if verdict is None:
                raise _Enough
            if verdict:
                best[name] = value
            return verdict

        with suppress(_Enough):
            for name, draw in requirement.draws.items():
                if hasattr(best[name], "simpler"):
                    while any(accept(name, value) for value in best[name].simpler()):
                        pass
                # Most faults do not depend on the values, so the simplest is tried first.
                elif best[name] != (simplest := self._pool(draw)[0]) and not accept(name, simplest):
                    self._shrink_one(draw, best[name], lambda value, name=name: accept(name, value))  # type: ignore[misc]

    def _shrink_one(self, draw: Any, failing: Any, fails: Callable[[Any], bool]) -> None:
        """Hypothesis draws the pool again, is told which value failed, and takes it from there."""
        verdicts = {repr(failing): True}
        reached = False

        def test(value: Any) -> None:
            nonlocal reached
            reached = reached or repr(value) == repr(failing)
            if reached and repr(value) not in verdicts:
                # Trying a value sends requests, which must not hold up those who wait to draw.
                HYPOTHESIS_LOCK.release()
                try:
                    verdicts[repr(value)] = fails(value)
                finally:
                    HYPOTHESIS_LOCK.acquire()
            if reached and verdicts[repr(value)]:
                raise _Fails

        with HYPOTHESIS_LOCK, suppress(_Fails):
            self._run(draw, test, shrinking=True)

    def _pool(self, draw: Any) -> list[Any]:
        with self._lock:
            if draw not in self._pools:
                values: list[Any] = []
                with HYPOTHESIS_LOCK:
                    self._run(draw, values.append, shrinking=False)
                self._pools[draw] = values
            return self._pools[draw]

    def _run(self, draw: Any, test: Callable[[Any], None], *, shrinking: bool) -> None:
        from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings

        @seed(self._seed)
        @settings(
            max_examples=self._size,
            phases=[Phase.generate, Phase.shrink] if shrinking else [Phase.generate],
            database=None,
            deadline=None,
            derandomize=False,
            report_multiple_bugs=False,
            print_blob=False,
            verbosity=Verbosity.quiet,
            suppress_health_check=list(HealthCheck),
        )
        @given(draw.strategy(self._bounds) if isinstance(draw, Draw) else draw)
        def each(value: Any) -> None:
            test(value)

        each()
