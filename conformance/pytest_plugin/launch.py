"""A command's run over pytest-xdist workers, cut off from whatever project it is started in."""

import os
from collections.abc import Generator, Sequence
from unittest.mock import patch

import pytest

from conformance.engine.conductor import Conductor
from conformance.options import UsageError
from conformance.pytest_plugin.controller import Controller
from conformance.pytest_plugin.session import Reporting
from conformance.pytest_plugin.target_file import TargetFile
from conformance.report.model import Report

_BARE = (
    "--disable-plugin-autoload",
    "--noconftest",
    "--assert=plain",
    "--capture=no",
    f"--config-file={os.devnull}",
)
_UNWANTED = (
    "cacheprovider terminal logging warnings faulthandler junitxml doctest"
    " unraisableexception threadexception"
)


class _Starting:
    def __init__(self, conductor: Conductor) -> None:
        self._problems = conductor.scoreboard.problems

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self) -> Generator[None, None, None]:
        try:
            return (yield)
        except (Exception, KeyboardInterrupt) as error:
            self._problems.append(f"the workers could not be started: {error!r}")
            pytest.exit(self._problems[-1])


def carry_out_on_workers(conductor: Conductor, workers: Sequence[str]) -> Report:
    """`workers` are arguments for pytest-xdist. Raises UsageError before anything is sent."""
    reporting = Reporting(conductor)
    controller = Controller(reporting, TargetFile(conductor.scoreboard.plan.source), bare=True)
    arguments = [
        *_BARE,
        *(f"-pno:{name}" for name in _UNWANTED.split()),
        "-pconformance.pytest_plugin.entry",
        "-pxdist.plugin",
    ]
    # pytest, and each worker that it starts, takes further options and plugins from these.
    with patch.dict(os.environ, PYTEST_ADDOPTS="", PYTEST_PLUGINS=""):
        pytest.main([*arguments, *workers], plugins=[reporting, controller, _Starting(conductor)])
    if reporting.usage_error:
        raise UsageError(reporting.usage_error)
    return reporting.report or conductor.finish()
