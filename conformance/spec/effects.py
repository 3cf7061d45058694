"""What a request is meant to do."""

from enum import Enum, auto


class Effect(Enum):
    READS = auto()
    LISTS = auto()
    CREATES = auto()
    UPDATES = auto()
    """It gives an object new values, which a read shows."""
    ACTS = auto()
    """It does something to an object, and leaves it in place."""
    DELETES = auto()
    UNDECLARED = auto()
    """The target file does not say, so it may do anything to its object."""

    @property
    def writes(self) -> bool:
        return self not in (Effect.READS, Effect.LISTS)
