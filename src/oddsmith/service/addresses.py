"""Where alerts go. An address is a secret: it is known only by its service and its place in the list."""

import hashlib
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType
from apprise.common import OverflowMode
from apprise.utils.parse import parse_urls

from oddsmith.confined import Confined, serve
from oddsmith.errors import keep_secret
from oddsmith.text import clean_line

VARIABLE = "ODDSMITH_ALERT_URLS"
SECONDS = 30
_LONGEST_LINE = 400
# Chat services read markup and mentions even in what is sent as plain text, so the marks are swapped for look-alikes.
_INERT = str.maketrans("@<>[]`*~|\\", "\uff20\u2039\u203a()'\u2217\u223c\u00a6\u2216")
_LIVE = re.compile(r"(?<![^\W_])_|_(?![^\W_])|(?<=:)(?=//)|(?<=\bwww)(?=\.)", re.IGNORECASE)

# Its log quotes servers' replies, and these may quote the address.
logging.getLogger("apprise").propagate = False
# Apprise reads a reply to its end, however long, in a thread that it abandons and that Python then waits for at exit.
_senders = Confined(__name__, lambda: os.environ)


@dataclass(frozen=True)
class Address:
    name: str
    key: str  # the same for the same address, wherever it stands in the list
    _url: str = field(repr=False)

    def send(self, title: str, lines: Sequence[str], *, trouble: bool = False) -> bool:
        return bool(_senders.ask((self._url, inert(title), "\n".join(map(inert, lines)), trouble), bool, SECONDS))


def addresses_in(urls: str) -> tuple[list[Address], list[str]]:
    """Those that can be used, and what is wrong with the others."""
    found, problems = [], []
    listed = parse_urls(urls)  # type: ignore[no-untyped-call]  # Apprise leaves this one unannotated
    keep_secret(listed)
    for place, url in enumerate(dict.fromkeys(listed), 1):
        if (service := _service(url)) is None:
            problems.append(
                f"address {place} of {VARIABLE} is not one that Apprise can use, such as tgram://TOKEN/CHAT"
            )
            continue
        key = hashlib.sha256(url.encode()).hexdigest()[:8]
        found.append(Address(f"address {place} ({service.service_name})", key, url))
    return found, problems


def inert(line: str) -> str:
    return _LIVE.sub(" ", clean_line(line[:_LONGEST_LINE]).translate(_INERT))


def _service(url: str) -> NotifyBase | None:
    asset = AppriseAsset(app_id="Oddsmith", app_desc="Oddsmith", async_mode=False, service_timeout=0)
    service = Apprise.instantiate(url, asset)
    # Or a message that is too long would be refused for ever.
    if service is not None and service.overflow_mode == OverflowMode.UPSTREAM:
        service.overflow_mode = OverflowMode.SPLIT
    return service


def _notify(url: str, title: str, body: str, trouble: bool) -> bool:
    kind = NotifyType.WARNING if trouble else NotifyType.INFO
    return bool(Apprise(_service(url)).notify(body, title, kind, NotifyFormat.TEXT))


if __name__ == "__main__":
    serve(lambda message: _notify(*message), tuple[str, str, str, bool])
