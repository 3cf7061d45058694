"""Running the commands that a target file names."""

import subprocess
from pathlib import Path

from conformance.errors import NoEvidence


class CommandFailed(NoEvidence):
    """It ran to its end, and its exit code was not 0."""


def run_command(command: list[str], directory: Path, seconds: float) -> bytes:
    """The command's output. No shell is involved, and its output is never quoted: it may be a secret."""
    try:
        # In a session of its own, so that Ctrl-C cannot interrupt a control being switched off.
        done = subprocess.run(
            command,
            cwd=directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise NoEvidence(f"{command[0]} could not be started: {getattr(error, 'strerror', error)}") from None
    except subprocess.TimeoutExpired:
        raise NoEvidence(f"{command[0]} did not end within {seconds:g} s") from None
    if done.returncode:
        raise CommandFailed(f"{command[0]} exited with {done.returncode}")
    return done.stdout
