"""How a server fails."""

from pyteems._errors import TeemsError


class LinkLostError(TeemsError):
    """A link that the fleet depends on has closed. The cause usually lies at its other end."""
