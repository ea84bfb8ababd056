"""Where alerts go. An address is a secret: it is known only by its service and its place in the list."""

import hashlib
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
from apprise.common import OverflowMode
from apprise.utils.parse import parse_urls

from oddsmith.text import clean_line

VARIABLE = "ODDSMITH_ALERT_URLS"
_SECONDS = 30
_LONGEST_LINE = 400
# Chat services read markup and mentions even in what is sent as plain text, so the marks are swapped for look-alikes.
_INERT = str.maketrans("@<>[]`*~|\\", "\uff20\u2039\u203a()'\u2217\u223c\u00a6\u2216")
_LIVE = re.compile(r"(?<![^\W_])_|_(?![^\W_])|(?<=:)(?=//)|(?<=\bwww)(?=\.)", re.IGNORECASE)

# Its log quotes servers' replies, and these may quote the address.
logging.getLogger("apprise").propagate = False


@dataclass(frozen=True)
class Address:
    name: str
    key: str  # the same for the same address, wherever it stands in the list
    _service: Apprise = field(repr=False)

    def send(self, title: str, lines: Sequence[str], *, trouble: bool = False) -> bool:
        kind = NotifyType.WARNING if trouble else NotifyType.INFO
        body = "\n".join(map(inert, lines))
        return bool(self._service.notify(body, inert(title), kind, NotifyFormat.TEXT, timeout=_SECONDS))


def addresses_in(urls: str) -> tuple[list[Address], list[str]]:
    """Those that can be used, and what is wrong with the others."""
    found, problems = [], []
    listed = parse_urls(urls)  # type: ignore[no-untyped-call]  # Apprise leaves this one unannotated
    for place, url in enumerate(dict.fromkeys(listed), 1):
        service = Apprise.instantiate(url, AppriseAsset(app_id="Oddsmith", app_desc="Oddsmith", async_mode=False))
        if service is None:
            problems.append(
                f"address {place} of {VARIABLE} is not one that Apprise can use, such as tgram://TOKEN/CHAT"
            )
            continue
        if service.overflow_mode == OverflowMode.UPSTREAM:  # or a message that is too long would be refused for ever
            service.overflow_mode = OverflowMode.SPLIT
        key = hashlib.sha256(url.encode()).hexdigest()[:8]
        found.append(Address(f"address {place} ({service.service_name})", key, Apprise(service)))
    return found, problems


def inert(line: str) -> str:
    return _LIVE.sub(" ", clean_line(line[:_LONGEST_LINE]).translate(_INERT))
