"""The errors that users are meant to see."""


class TeemsError(Exception):
    """A failure whose message names the cause. The command line prints it without a traceback."""


class InputError(TeemsError, ValueError):
    """A parameter, file or message that was refused before any work."""
