"""The errors that users are meant to see."""


class TeemsError(Exception):
    """A failure whose message names the cause. The command line prints it without a traceback."""


class InputError(TeemsError, ValueError):
    """A parameter, file or message that was refused before any work."""


class TeemsWarning(UserWarning):
    """Something that may not be what the user meant. The command line prints it in one line."""


class OmissionWarning(TeemsWarning):
    """A damaged item was left out. The command line finishes its work, and exits with status 1."""
