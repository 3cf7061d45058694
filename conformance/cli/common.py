"""What the commands that judge a target share."""

import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from conformance.options import DEFAULT_REPORT_DIR, FLAGS, UsageError

if TYPE_CHECKING:
    from conformance.spec.loading import Source

_Command = TypeVar("_Command", bound=Callable[..., Any])
REFERENCE_CONTRACTS = ("apinizer", "alibaba", "ietf")


class WrongInput(click.ClickException):
    exit_code = 2


class JudgingCommand(click.Command):
    """One that writes reports. If its command line is wrong, an earlier pass must not stand for it."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        words = [part for word in arguments for part in word.split("=", 1)]
        given = [value for name, value in pairwise(words) if name == "--report-dir"]
        self._report_dir = given[-1] if given else DEFAULT_REPORT_DIR
        with self._superseding():
            return super().parse_args(context, arguments)

    def invoke(self, context: click.Context) -> Any:
        with self._superseding():
            return super().invoke(context)

    @contextmanager
    def _superseding(self) -> Iterator[None]:
        try:
            yield
        except (click.ClickException, click.exceptions.Exit, KeyboardInterrupt) as ending:
            if getattr(ending, "exit_code", 1):
                from conformance.report.files import set_pass_aside

                set_pass_aside(Path(self._report_dir))
            raise


def run_options(*names: str) -> Callable[[_Command], _Command]:
    """The named options of a run, or all of them."""

    def decorate(command: _Command) -> _Command:
        for flag in reversed(FLAGS):
            if flag.name in names or not names:
                kind: dict[str, Any] = {
                    "type": flag.convert,
                    "metavar": flag.metavar,
                    "multiple": flag.repeatable,
                }
                command = click.option(
                    f"--{flag.name}", help=flag.help, **kind if flag.metavar else {"is_flag": True}
                )(command)
        return command

    return decorate


def _log(_: click.Context, __: click.Parameter, count: int) -> bool:
    if count:
        from conformance.engine.events import log_to_stderr

        log_to_stderr(logging.INFO if count == 1 else logging.DEBUG)
    return bool(count)


app_option = click.option(
    "--app", metavar="MODULE:NAME", help="Serve this ASGI or WSGI app on loopback, in place of base_url."
)
verbose_option = click.option(
    "-v", "--verbose", count=True, callback=_log, help="Log what is being done; twice, every request too."
)


@contextmanager
def wrong_input_exits() -> Iterator[None]:
    from conformance.spec.loading import TargetError

    try:
        yield
    except (UsageError, TargetError) as error:
        raise WrongInput(
            "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(error))
        ) from None


@contextmanager
def opened_target(path: str, app: str | None) -> Iterator["Source"]:
    """The target file, with the app that `--app` names being served in place of its address."""
    from conformance.addressing import addressed
    from conformance.spec import loading
    from conformance.transport.hosting import load_app

    source = loading.read(path, optional=() if app is None else loading.ADDRESSES)
    with addressed(source, None if app is None else load_app(app)) as source:
        yield source


@contextmanager
def reference_server(arguments: Sequence[str]) -> Iterator[Callable[[], Path]]:
    """Start the reference server. Calling what is yielded waits for it and gives its target file.

    The caller can do its own slow imports in between.
    """
    with tempfile.TemporaryDirectory(prefix="conformance-") as directory:
        target = Path(directory) / "reference.toml"
        command = [
            sys.executable,
            "-m",
            "conformance.reference",
            "--port=0",
            f"--write-target={target}",
            "--exit-with-stdin",
        ]
        # In a session of its own, so that it outlives Ctrl-C long enough to be cleaned.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(
            [*command, *arguments], **pipes, cwd=directory, start_new_session=True
        ) as server:  # type: ignore[call-overload]

            def ready() -> Path:
                if not server.stdout.readline():
                    raise click.exceptions.Exit(server.wait() or 3)
                return target

            try:
                yield ready
            finally:
                server.kill()
