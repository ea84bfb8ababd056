"""The one process that a user leaves running."""

from typing import Annotated

from cyclopts import Parameter

from oddsmith.cli.dashboard import HOST, PORT, Host, Port
from oddsmith.cli.options import DEFAULTS, Common, Flag
from oddsmith.errors import InputError, OddsmithError

_SPEED = 1200


def start(
    *,
    host: Host = HOST,
    port: Port = PORT,
    no_dashboard: Annotated[Flag, Parameter(help="Listen nowhere.")] = False,
    days: Annotated[
        float | None, Parameter(help="With --sandbox: stop after this many simulated days (never).")
    ] = None,
    speed: Annotated[
        float | None, Parameter(help=f"With --sandbox: simulated seconds to a real one ({_SPEED}), or inf.")
    ] = None,
    seed: Annotated[int | None, Parameter(help="With --sandbox: forget its history and start this world.")] = None,
    common: Common = DEFAULTS,
) -> None:
    """Run everything on its schedule until stopped: research, monitor, experts, alerts and the dashboard."""
    if not common.sandbox and (days, speed, seed) != (None, None, None):
        raise InputError("--days, --speed and --seed need --sandbox")
    if days is not None and not 0 < days <= 3650:
        raise InputError("--days must be more than 0, and at most 3650")
    if speed is not None and not speed >= 1:
        raise InputError("--speed must be 1 or more")
    from oddsmith.cli.start_views import keep

    with common.runtime(seed=seed) as runtime:
        keep(common, runtime, None if no_dashboard else (host, port), days, speed or _SPEED)


def alert(*, common: Common = DEFAULTS) -> None:
    """Send a test message to each address in ODDSMITH_ALERT_URLS."""
    from oddsmith.cli.output import Screen, emit
    from oddsmith.service.alerts import Alerts, title

    if common.sandbox:
        raise InputError("--sandbox never sends an alert")
    with common.runtime() as runtime:
        addresses, problems = Alerts(runtime).addresses
    if problems or not addresses:
        raise InputError("; ".join(problems) or "ODDSMITH_ALERT_URLS is not set; it takes Apprise addresses")
    sent = {each.name: each.send(title(runtime, "test"), ["Alerts will arrive here."]) for each in addresses}

    def show(screen: Screen) -> None:
        for name, taken in sent.items():
            screen.line(f"{name}: {'sent' if taken else 'failed'}", "green" if taken else "red")

    emit(common, {"sent": sent}, show)
    if not all(sent.values()):
        raise OddsmithError("not every address took the message; `apprise -vv -b test ADDRESS` shows why")
