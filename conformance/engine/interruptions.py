"""Turning every signal that would end the process into an orderly end of the run."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import FrameType
from typing import TypeVar

INTERRUPTED = "the run was interrupted"
# A terminal sends its signal to the whole group, and a parent may pass it on once more.
ECHO_SECONDS = 1
# These do not end a process, cannot be caught, or come from a fault that Python cannot survive.
_LEFT_ALONE = "KILL STOP CHLD CONT URG WINCH INFO TSTP TTIN TTOU SEGV BUS FPE ILL TRAP SYS"
_Value = TypeVar("_Value")


class _Interrupter:
    """After the first signal, only a further Ctrl-C interrupts the cleaning up."""

    def __init__(self) -> None:
        self.shields = 0
        self._first: float | None = None

    def __call__(self, number: int, _: FrameType | None) -> None:
        now = time.monotonic()
        if self._first is not None and (number != signal.SIGINT or now - self._first < ECHO_SECONDS):
            return
        insists, self._first = self._first is not None, self._first or now
        if insists or not self.shields:
            raise KeyboardInterrupt


def _ending_signals() -> list[int]:
    spared = {getattr(signal, f"SIG{name}", None) for name in _LEFT_ALONE.split()}
    # One that is ignored, as under nohup, or that the host program handles, is not ours to take.
    unclaimed = [each for each in signal.valid_signals() - spared if signal.getsignal(each) is signal.SIG_DFL]
    return list({signal.SIGINT, signal.SIGTERM, *unclaimed})


@contextmanager
def interruptible() -> Iterator[None]:
    """Within it, such a signal raises KeyboardInterrupt in the main thread."""
    ours = threading.current_thread() is threading.main_thread() and _current() is None
    handler = _Interrupter()
    earlier = {number: signal.signal(number, handler) for number in (_ending_signals() if ours else ())}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, signal.SIG_DFL if previous is None else previous)


def _current() -> _Interrupter | None:
    handler = signal.getsignal(signal.SIGTERM)
    return handler if isinstance(handler, _Interrupter) else None


@contextmanager
def shielded() -> Iterator[None]:
    """For cleaning up: a first signal changes nothing, since the run is ending anyway."""
    handler = _current() or _Interrupter()
    handler.shields += 1
    try:
        yield
    finally:
        handler.shields -= 1


def to_the_end(work: Callable[[], _Value], on_interrupt: Callable[[], None] = lambda: None) -> _Value:
    """Do work on another thread, so that no signal lands between a request and its record.

    An interrupt calls `on_interrupt`, and is raised again once the work has ended.
    """
    interrupted = False
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        while True:
            try:
                future.exception()
                break
            except KeyboardInterrupt:
                interrupted = True
                on_interrupt()
    if interrupted:
        raise KeyboardInterrupt
    return future.result()
