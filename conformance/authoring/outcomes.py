"""The ways in which an example ends without passing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from conformance.errors import NoEvidence

if TYPE_CHECKING:
    from conformance.driver.responses import Response

__all__ = ["NoEvidence", "NothingToJudge", "OutOfBudget", "Unaffected", "Violation"]


class Violation(AssertionError):
    """A promise was broken. Without `shown`, the evidence is the whole example."""

    def __init__(self, summary: str, shown: Sequence[Response] = ()) -> None:
        super().__init__(summary)
        self.shown = shown


class Unaffected(Violation):
    """A control left this resource alone, which is a violation only if it left all of them alone."""


class NothingToJudge(Exception):
    """This case has nothing to apply to on this target."""


class OutOfBudget(NoEvidence):
    """The target's limits allow no further object."""
