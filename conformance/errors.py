"""Why a request has no usable answer."""


class NoEvidence(Exception):
    """Nothing can be concluded, for the reason given."""


class Halted(NoEvidence):
    """The whole run is stopping."""
