"""Settings for research on other machines."""

from oddsmith.decide.rules import Rules


class WorkerSettings(Rules, frozen=True, kw_only=True):
    pass
