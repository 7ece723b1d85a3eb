"""The public exceptions."""


class InputError(ValueError):
    """An argument or a file is invalid. The message gives the location and the remedy."""


class PlayerError(RuntimeError):
    """A player raised an exception, timed out or made an illegal move."""
