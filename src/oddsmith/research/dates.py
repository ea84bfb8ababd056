"""When a source was published. Code decides this, never the model."""

import re
from datetime import UTC, datetime, timedelta

from dateutil import parser

from oddsmith.research.urls import domain

CLOCK_SKEW = timedelta(minutes=5)
_LONGEST = 100  # the parser takes seconds over a long text
_POST_ID = re.compile(r"/status/(\d{15,19})\b")
_POST_EPOCH = datetime(2010, 11, 4, 1, 42, 54, 657_000, tzinfo=UTC)
_IN_URL = re.compile(r"(?<!\d)20\d\d([/-])\d\d?\1\d\d?(?!\d)")
_AGE = re.compile(r"(\d{1,3}|an?) (minute|hour|day|week|month|year)s? ago", re.IGNORECASE)
_MINUTES = {"minute": 1, "hour": 60, "day": 1440, "week": 10_080, "month": 43_200, "year": 525_600}
_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)  # fills what a date leaves out, so that a vague one is not current


def publication_date(url: str, now: datetime, *, listed: str = "", metadata: str = "") -> datetime | None:
    """The most trustworthy of: a post's id, the date that search `listed`, the URL, a listed age, the page itself."""
    if (post := _POST_ID.search(url)) and domain(url) in ("x.com", "twitter.com"):
        return _POST_EPOCH + timedelta(milliseconds=int(post[1]) >> 22)
    in_url = parse_date(found[0]) if (found := _IN_URL.search(url)) else None
    if age := _AGE.search(listed):
        count = int(age[1]) if age[1].isdecimal() else 1
        return in_url or now - timedelta(minutes=count * _MINUTES[age[2].lower()])
    return parse_date(listed) or in_url or parse_date(metadata)


def parse_date(text: str) -> datetime | None:
    try:
        return parser.parse(text, default=_LONG_AGO).astimezone(UTC) if 0 < len(text) <= _LONGEST else None
    except (ValueError, OverflowError):
        return None


def is_future(published: datetime | None, now: datetime) -> bool:
    return published is not None and published > now + CLOCK_SKEW
