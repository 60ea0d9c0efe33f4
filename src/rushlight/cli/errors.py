"""Failures that a command explains in one line."""


class CommandError(Exception):
    """A problem that the user can mend, so it is reported without a traceback."""
