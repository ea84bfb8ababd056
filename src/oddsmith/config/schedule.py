"""Settings for what `start` does and when, and for the alerts that it sends."""

from datetime import UTC, datetime
from typing import Final, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from oddsmith.decide.rules import Rules

OFF: Final = "off"
FOUR_A_DAY: Final = "0 */6 * * *"
TICK_SECONDS: Final = 90

# The most pressing first.
Topic = Literal["halt", "order", "venue", "model", "job", "budget", "promotion", "summary", "exit", "claim", "fill"]
TOPICS: tuple[Topic, ...] = get_args(Topic)


def require_cron(name: str, expression: str, *, optional: bool = True) -> None:
    try:
        if not (optional and expression.lower() == OFF):
            next(CronSim(expression, datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        example = f'a cron expression such as "{FOUR_A_DAY}"' + f', or "{OFF}"' * optional
        why = str(error).lower() or "it never comes"
        raise ValueError(f"{name} must be {example}, not {expression!r} ({why})") from None


class ScheduleSettings(Rules, frozen=True, kw_only=True):
    run: str = FOUR_A_DAY
    monitor: str = "*/5 * * * *"
    expert_seconds: float = TICK_SECONDS
    timezone: str = "UTC"  # of every cron expression

    def __post_init__(self) -> None:
        require_cron("run", self.run)
        require_cron("monitor", self.monitor, optional=False)
        self._between(1, 86_400, "expert_seconds")
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f'timezone must be a name such as "America/New_York", not {self.timezone!r}') from None

    def slot(self, expression: str, moment: datetime, *, before: bool = False) -> datetime:
        """The expression's first time after the moment, or its last one before."""
        if expression.lower() == OFF:
            return datetime.max.replace(tzinfo=UTC)
        return next(CronSim(expression, moment.astimezone(ZoneInfo(self.timezone)), reverse=before)).astimezone(UTC)


class AlertSettings(Rules, frozen=True, kw_only=True):
    topics: tuple[Topic, ...] = TOPICS
    funds: tuple[str, ...] = ()  # whose fills, exits and claims are told; empty is all
    summary: str = "0 8 * * *"

    def __post_init__(self) -> None:
        require_cron("summary", self.summary)
