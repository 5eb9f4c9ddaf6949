"""The command's own exception."""


class UsageError(Exception):
    """A mistake that the user can mend. Its message is one line that names the cause."""
