"""Errors whose message is all that a user needs: the file, the cause and the remedy."""


class InputError(ValueError):
    """A file, model or option cannot be used."""


class OutputError(OSError):
    """A result could not be written."""
