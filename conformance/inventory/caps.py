"""The caps on how many objects a run may make, in all and at once."""

import threading

from conformance.errors import OutOfBudget

# Room for a full race on a server that makes an object of every copy.
FULL_ALLOWANCE = 8


class Caps:
    """Every create counts as an object until its answer shows that it made none."""

    def __init__(self, alive: int | None, total: int | None) -> None:
        self.made = 0
        self.stranded = 0
        """Objects that could not be deleted, and so stay alive."""
        self.lanes = max(1, alive // FULL_ALLOWANCE) if alive is not None else None
        """How many examples may run at once. Each has its own share, so none waits for another."""
        self._allowance = alive // self.lanes if alive is not None and self.lanes else None
        self._total = total
        self._lock = threading.Lock()

    @property
    def capped(self) -> bool:
        return self._allowance is not None or self._total is not None

    def room(self, held: int, wanted: int) -> int:
        """How many of the wanted objects an example that holds some already may add."""
        limits = [wanted]
        if self._allowance is not None:
            limits.append(self._allowance - self.stranded - held)
        if self._total is not None:
            limits.append(self._total - self.made)
        return max(0, min(limits))

    def take(self, held: int) -> None:
        with self._lock:
            if not self.room(held, 1):
                cap = "total" if self._total is not None and self.made >= self._total else "alive"
                raise OutOfBudget(f"limits.{cap} allows no further object")
            self.made += 1

    def adjust(self, objects: int) -> None:
        with self._lock:
            self.made += objects

    def strand(self, objects: int) -> int:
        """Count objects that stay alive, and return how many do."""
        with self._lock:
            self.stranded += objects
            return self.stranded
