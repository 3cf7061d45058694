"""Judge whether an HTTP API is safe to automate. The names here are for writing requirements of your own."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from conformance.authoring import needs as needs
    from conformance.authoring.api import Api as Api
    from conformance.authoring.catalogue import HARDENING as HARDENING
    from conformance.authoring.catalogue import INFERRED as INFERRED
    from conformance.authoring.catalogue import STATED as STATED
    from conformance.authoring.catalogue import examples as examples
    from conformance.authoring.catalogue import for_each as for_each
    from conformance.authoring.catalogue import requirement as requirement
    from conformance.authoring.draws import parameters as parameters
    from conformance.authoring.outcomes import NoEvidence as NoEvidence
    from conformance.authoring.outcomes import Violation as Violation
    from conformance.driver.parameters import Parameters as Parameters

__version__ = "0.1.0"

# Every pytest run imports this package, so its names are loaded only when asked for.
_HOMES = {
    "authoring.catalogue": ("requirement", "examples", "for_each", "STATED", "INFERRED", "HARDENING"),
    "authoring.draws": ("parameters",),
    "authoring.api": ("Api",),
    "authoring.outcomes": ("NoEvidence", "Violation"),
    "driver.parameters": ("Parameters",),
}


def __getattr__(name: str) -> Any:
    if name == "needs":
        return importlib.import_module(f"{__name__}.authoring.needs")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
