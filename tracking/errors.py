"""The errors that the command line shows without a traceback."""


class InputError(ValueError):
    """Something the user can mend. The message says what was found, what was expected and what to do."""


class RigError(RuntimeError):
    """A device or a process failed, or did not answer."""
