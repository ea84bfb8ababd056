"""How the pages write numbers, times and addresses."""

from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import quote, urlencode, urlsplit

from markupsafe import Markup

from oddsmith.domain import money
from oddsmith.ledger.views import SHADOW
from oddsmith.reports.results import words

NONE, _MINUS = "\N{EN DASH}", "\N{MINUS SIGN}"
Number = Decimal | float | None


def dollars(amount: Decimal | None) -> str:
    return NONE if amount is None else money.dollars(amount).replace("-", _MINUS)


def cost(amount: Decimal | None) -> str:
    """Model calls cost parts of a cent."""
    return f"${amount:.4f}" if amount and amount < Decimal("0.1") else dollars(amount or None)


def signed(amount: Decimal | None) -> str:
    return NONE if amount is None else words.signed(amount).replace("-", _MINUS)


def percent(change: Number) -> str:
    return NONE if change is None else f"{change:+z,.1%}".replace("-", _MINUS).replace("+0.0%", "0.0%")


def share(part: Number, places: int = 1) -> str:
    return NONE if part is None else f"{part:z,.{places}%}"


def price(value: Number) -> str:
    return NONE if value is None else f"{value:.3f}".removesuffix("0")


def fixed(value: Number, places: int = 3) -> str:
    return NONE if value is None else f"{value:z,.{places}f}".replace("-", _MINUS)


def count(value: Decimal | float) -> str:
    return f"{value:,.2f}".removesuffix(".00")


def tone(value: Number) -> str:
    return "" if not value or -0.0005 < value < 0.0005 else "gain" if value > 0 else "loss"


def day(at: datetime) -> str:
    return f"{at.astimezone(UTC):%d %b %Y}".lstrip("0")


def moment(at: datetime | None) -> str:
    if at is None:
        return NONE
    at = at.astimezone(UTC)
    return Markup(f'<time datetime="{at:%Y-%m-%dT%H:%M:%SZ}" title="{at:%c} UTC">{at.day} {at:%b %H:%M}</time>')


def duration(seconds: float) -> str:
    units = ((2 * 86400, 86400, "days"), (2 * 3600, 3600, "h"), (120, 60, "min"), (0, 1, "s"))
    size, name = next((size, name) for least, size, name in units if abs(seconds) >= least)
    return f"{abs(seconds) / size:,.0f} {name}"


def ago(at: datetime | None, now: datetime) -> str:
    if at is None:
        return "never"
    return "just now" if abs((now - at).total_seconds()) < 5 else until(at.timestamp(), now)


def until(seconds: float | None, now: datetime) -> str:
    if seconds is None:
        return NONE
    left = seconds - now.timestamp()
    return f"in {duration(left)}" if left > 0 else f"{duration(left)} ago"


def fund_name(fund: str) -> str:
    return fund.replace(SHADOW, " (shadow)")


def ticked(text: str) -> Markup:
    """Words between backticks are set as code."""
    parts = (Markup("<code>%s</code>") % part if place % 2 else part for place, part in enumerate(text.split("`")))
    return Markup().join(parts)


def site_of(url: str) -> str | None:
    """None unless it is safe to link to."""
    try:
        found = urlsplit(url).hostname
    except ValueError:
        return None
    return found if url.lower().startswith(("http://", "https://")) else None


def link(path: str, name: str = "", **query: object) -> str:
    """`name` is one last segment of the path."""
    given = urlencode({key: value for key, value in query.items() if value})
    return path + quote(name, safe=":@") + f"?{given}" * bool(given)


FILTERS = {
    each.__name__: each
    for each in (
        *(dollars, cost, signed, percent, share, price, fixed, count, tone, day, moment, duration, ago, until),
        *(fund_name, ticked, site_of, words.factor, words.short, words.spaced),
    )
}
