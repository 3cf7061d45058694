"""What goes wrong with a document."""


class DocumentError(Exception):
    """The document cannot be used."""
