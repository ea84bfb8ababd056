"""Settings for running unattended."""

from oddsmith.decide.rules import Rules


class ScheduleSettings(Rules, frozen=True, kw_only=True):
    pass


class AlertSettings(Rules, frozen=True, kw_only=True):
    pass
