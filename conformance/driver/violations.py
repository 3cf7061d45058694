"""The ways in which an example ends with something to say other than that it passed."""

from collections.abc import Sequence

from conformance.history.records import Record


class Violation(AssertionError):
    """A promise was broken. Without `shown`, the evidence is the whole example.

    A `certain` violation is one that no network could have caused, such as two objects from one key.
    `steps` says in words what each record of `shown` was, for a timeline.
    """

    def __init__(
        self, summary: str, shown: Sequence[Record] = (), *, certain: bool = False, steps: Sequence[str] = ()
    ) -> None:
        super().__init__(summary)
        self.shown, self.certain, self.steps = shown, certain, steps


class Unaffected(Violation):
    """A control left this resource alone, which is a violation only if it left all of them alone."""


class NothingToJudge(Exception):
    """This case has nothing to apply to on this target."""
