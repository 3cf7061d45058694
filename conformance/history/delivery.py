"""How a request travelled, and how it can fail to be answered."""

from enum import Enum, auto

# In place of a method, where what is shown as an exchange was a command of the target file.
COMMAND = "RUN"


class Delivery(Enum):
    WHOLE = auto()
    SPLIT = auto()
    """The headers and the body were written separately."""
    RACED = auto()
    """Its last byte was released together with those of other requests."""
    DROPPED = auto()
    """The connection was closed as soon as the request was sent."""
    UNREAD = auto()
    """The connection was closed as the response began."""
    CUT = auto()
    """The connection was closed in the middle of the body."""

    @property
    def forgoes_response(self) -> bool:
        return self in (Delivery.DROPPED, Delivery.UNREAD, Delivery.CUT)


class Mishap(Enum):
    UNSENT = auto()
    """No connection could be made, or the request cannot be written in HTTP."""
    BROKEN = auto()
    """The connection ended, or spoke something else, before a whole response."""
    OVERRUN = auto()
    """The response broke a limit of time or size."""
