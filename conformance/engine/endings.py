"""Running a scenario, and telling a broken promise from a broken requirement."""

import asyncio
import inspect
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from conformance.authoring.api import Api
from conformance.authoring.requirements import Requirement, is_own_module
from conformance.driver.violations import NothingToJudge, Violation
from conformance.errors import Halted, NoEvidence, OutOfBudget, first_of


def play(requirement: Requirement, api: Api, arguments: Mapping[str, Any]) -> None:
    """Raises only Violation, NothingToJudge or NoEvidence."""
    try:
        _call(requirement, api, arguments)
    except (Violation, NothingToJudge):
        raise
    except BaseException as error:
        # A count that could not be made must not hide the wrong response that came before it.
        if (
            isinstance(error.__context__, Violation)
            and isinstance(error, NoEvidence)
            and not error.__suppress_context__
        ):
            raise error.__context__ from None
        if isinstance(error, NoEvidence | Halted | OutOfBudget | KeyboardInterrupt):
            raise
        if _is_users_verdict(error, requirement):
            raise Violation(str(error) or f"an assertion failed{_place(error, requirement)}") from None
        raise NoEvidence(why_unfinished(error) + _place(error, requirement)) from None


def _call(requirement: Requirement, api: Api, arguments: Mapping[str, Any]) -> None:
    try:
        returned = requirement.scenario(api, **arguments)
        if inspect.iscoroutine(returned):
            returned = asyncio.run(returned)
    except BaseExceptionGroup as group:
        raise first_of(group) from None
    if inspect.isgenerator(returned) or inspect.isasyncgen(returned):
        raise NoEvidence("the requirement has a yield in it, so its body never ran")


def _place(error: BaseException, requirement: Requirement) -> str:
    """The last line of the user's own that was running."""
    lines = [
        f" at {Path(frame.f_code.co_filename).name}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == requirement.scenario.__module__
    ]
    return lines[-1] if lines and not requirement.built_in else ""


def why_unfinished(error: BaseException) -> str:
    if isinstance(error, NoEvidence):
        return str(error)
    if _is_pytests(error, "skip") or _is_pytests(error, "xfail"):
        return f"the requirement skipped itself: {error}"
    return f"the requirement crashed: {error!r}"


def _is_users_verdict(error: BaseException, requirement: Requirement) -> bool:
    """An assert in the suite, or in a library that the suite called, says nothing of the API."""
    if _is_pytests(error, "fail"):
        return not _is_pytests(error, "xfail")
    if not isinstance(error, AssertionError) or requirement.built_in:
        return False
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    last_of_ours = max(at for at, module in enumerate(modules) if is_own_module(module))
    return requirement.scenario.__module__ in modules[last_of_ours:]


def _is_pytests(error: BaseException, function: str) -> bool:
    # Only a requirement that has imported pytest can raise one of these.
    pytest = sys.modules.get("pytest")
    return pytest is not None and isinstance(error, getattr(pytest, function).Exception)
