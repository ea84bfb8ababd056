"""Settings for the venues' sockets."""

from oddsmith.decide.rules import Rules


class StreamSettings(Rules, frozen=True, kw_only=True):
    pass
