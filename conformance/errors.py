"""Why an example ends with nothing to conclude."""


def first_of(error: BaseException) -> BaseException:
    """The first failure in a task group is what cancelled the other tasks."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


class NoEvidence(Exception):
    """Nothing can be concluded, for the reason given."""


class Halted(NoEvidence):
    """The whole run is stopping."""


class Disturbed(NoEvidence):
    """The network or the moment may be the cause, so the example is worth drawing again."""


class OutOfBudget(NoEvidence):
    """The target's limits allow no further object."""


class NotOurs(NoEvidence):
    """A write was not sent, because it might have reached an object that the run did not make."""


class OperationFailed(NoEvidence):
    """A write was accepted, and its operation then ended in failure."""
