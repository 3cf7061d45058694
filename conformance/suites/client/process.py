"""Running the command once, within limits of time and output."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO

from conformance.errors import NoEvidence

MAX_OUTPUT_BYTES = 1024 * 1024
POLL_SECONDS = 0.05
GRACE_SECONDS = 1
_VARIABLE = re.compile(r"\$(?:\{(CONFORMANCE_\w+)\}|(CONFORMANCE_\w+))")


def execute(
    command: Sequence[str],
    environment: Mapping[str, str],
    own_variables: Mapping[str, str],
    seconds: float,
    should_stop: Callable[[], object],
) -> tuple[int | None, str]:
    """The exit code, or None if it was stopped, and the end of its output."""
    # No shell stands between us and the command, so its arguments could not otherwise name the proxy.
    arguments = [_VARIABLE.sub(lambda m: own_variables.get(m[1] or m[2], m[0]), word) for word in command]
    try:
        process = subprocess.Popen(
            arguments,
            env={**environment, **own_variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )
    except OSError as error:
        raise NoEvidence(f"{command[0]} could not be started: {error.strerror}") from None
    output = bytearray()
    reader = threading.Thread(target=_keep_the_end, args=(process.stdout, output), daemon=True)
    deadline, code = time.monotonic() + seconds, None
    try:
        reader.start()
        while code is None and time.monotonic() < deadline and not should_stop():
            with suppress(subprocess.TimeoutExpired):
                code = process.wait(POLL_SECONDS)
    finally:
        _end_group(process)
    reader.join(GRACE_SECONDS)
    return code, bytes(output).decode(errors="replace")


def _keep_the_end(pipe: IO[bytes], output: bytearray) -> None:
    with pipe:
        while chunk := pipe.read(65536):
            output += chunk
            del output[:-MAX_OUTPUT_BYTES]


def _end_group(process: subprocess.Popen[bytes]) -> None:
    """What it left running would otherwise call in the middle of the next run."""
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
