"""Why a server cannot start."""


class SetupError(Exception):
    """The server cannot start as asked. The message is for the user."""
