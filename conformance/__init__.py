"""Judge whether an HTTP API is safe to automate."""

import importlib
from typing import TYPE_CHECKING, Any

from conformance.version import __version__ as __version__

if TYPE_CHECKING:
    from conformance.authoring import needs
    from conformance.authoring.api import Api
    from conformance.authoring.callers import Caller
    from conformance.authoring.draws import parameters
    from conformance.authoring.requirements import (
        HARDENING,
        INFERRED,
        STATED,
        Requirement,
        examples,
        for_each,
        requirement,
    )
    from conformance.driver.calls import Call, ObjectHandle
    from conformance.driver.parameters import Edit, Parameters
    from conformance.driver.responses import Response
    from conformance.driver.violations import NothingToJudge, Violation
    from conformance.engine.events import Event, Exchanged, Finished, Judged, Started
    from conformance.errors import NoEvidence
    from conformance.library import run
    from conformance.options import UsageError
    from conformance.report.model import Finding, Report, Result
    from conformance.spec.loading import TargetError
    from conformance.spec.target import Target

__all__ = [
    "HARDENING",
    "INFERRED",
    "STATED",
    "Api",
    "Call",
    "Caller",
    "Edit",
    "Event",
    "Exchanged",
    "Finding",
    "Finished",
    "Judged",
    "NoEvidence",
    "NothingToJudge",
    "ObjectHandle",
    "Parameters",
    "Report",
    "Requirement",
    "Response",
    "Result",
    "Started",
    "Target",
    "TargetError",
    "UsageError",
    "Violation",
    "examples",
    "for_each",
    "needs",
    "parameters",
    "requirement",
    "run",
]

# Every pytest run imports this package, so its names are loaded only when asked for.
_HOMES = {
    "authoring.api": "Api",
    "authoring.callers": "Caller",
    "authoring.draws": "parameters",
    "authoring.requirements": "HARDENING INFERRED STATED Requirement examples for_each requirement",
    "driver.calls": "Call ObjectHandle",
    "driver.parameters": "Edit Parameters",
    "driver.responses": "Response",
    "driver.violations": "NothingToJudge Violation",
    "engine.events": "Event Exchanged Finished Judged Started",
    "errors": "NoEvidence",
    "library": "run",
    "options": "UsageError",
    "report.model": "Finding Report Result",
    "spec.loading": "TargetError",
    "spec.target": "Target",
}


def __getattr__(name: str) -> Any:
    if name == "needs":
        return importlib.import_module(f"{__name__}.authoring.needs")
    for module, names in _HOMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
