"""How fast requests may go: the user's rate, and the server's Retry-After."""

import threading
import time
from email.utils import mktime_tz, parsedate_tz


class Pacer:
    def __init__(self, rate: float | None) -> None:
        self._interval = 1 / rate if rate else 0
        self._next = time.monotonic()
        self._lock = threading.Lock()

    def reserve(self, requests: int = 1) -> float:
        """Seconds to wait before sending so many requests at once."""
        if not self._interval:
            return 0
        # A burst is given room on both sides, so that no second around it holds too many.
        with self._lock:
            now = time.monotonic()
            start = max(now, self._next) + (requests - 1) * self._interval
            self._next = start + requests * self._interval
        return start - now


def retry_after(header: str | None) -> float | None:
    """The wait that a Retry-After header asks for, given as seconds or as a date."""
    if not header:
        return None
    if header.strip().isdecimal():
        return float(header)
    try:
        date = parsedate_tz(header)
        return max(0.0, mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError):
        return None
