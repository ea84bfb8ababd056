"""Noticing that a live fund's ledger has gone back in time, and so may have lost halts and stop-outs.

A watermark is the last head that the fund is known to have reached. It is kept where a backup does not go.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from oddsmith.atomic import replace_file
from oddsmith.domain.accounts import VenueOrder
from oddsmith.domain.orders import is_order_key
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.entries import Halted, Intended, Lapsed
from oddsmith.ledger.store import Reading
from oddsmith.ledger.views import FUNDS, MARKETS

Watermark = tuple[int, str]  # an entry's number and hash

_FOLDER = "watermarks"
REWOUND = "the ledger may not be this account's latest"


class Watermarks:
    def __init__(self, runtime: Runtime, fund: str, *, live: bool) -> None:
        """An observer leaves the machine's own alone: it may be working on a copy of the home."""
        self._runtime, self._fund = runtime, fund
        folders = {runtime.home.state, *[runtime.machine_state] * live}
        name = f"{_origin(runtime)}-{fund.replace('/', '.')}"
        self._paths = [folder / _FOLDER / name for folder in sorted(folders)]

    @property
    def missing(self) -> bool:
        return not any(map(_load, self._paths))

    def evidence(self) -> str | None:
        """That the ledger has fallen short of them."""
        marks = list(filter(None, map(_load, self._paths)))  # first, since another process may be raising them
        with self._runtime.ledger.read() as reading:
            lost = max((seq for seq, digest in marks if reading.hash_of(seq) != digest), default=None)
            record = reading.find(FUNDS, self._fund)
        if lost:
            return f"the entry {lost:,} that it once had is gone"
        # A machine may be new to a database for every cycle, so there the venue's records must tell.
        if record and record.reconciled_at and not (marks or self._runtime.postgres):
            return "it has read the account before, but not in this home or on this machine"
        return None

    def check(self) -> None:
        """Halt the fund on any evidence, and then raise them."""
        if evidence := self.evidence():
            halt_rewound(self._runtime, self._fund, evidence)
        if not (self._runtime.postgres and self.missing):
            self.lift()

    def lift(self) -> None:
        with self._runtime.ledger.read() as reading:
            mark = reading.head()[:2]
        for path in self._paths:
            with suppress(OSError):  # one that is left behind halts nothing, and a full disk must not hold up an exit
                if _load(path) != mark:
                    replace_file(path, msgspec.json.encode(mark))


def take_over(runtime: Runtime, account: str) -> bool:
    """Note that this ledger trades the account. Whether, on this machine, another was the last to."""
    path, origin = runtime.machine_state / _FOLDER / account, _origin(runtime).encode()
    last = b""
    with suppress(OSError):
        last = path.read_bytes()
    if last != origin:
        with suppress(OSError):
            replace_file(path, origin)
    return last not in (b"", origin)


def forgotten(reading: Reading, fund: str, orders: Iterable[VenueOrder]) -> str | None:
    """Evidence in the venue's records: an order that bears one of the engine's keys, and is not in the ledger."""
    still_open = reading.get(FUNDS, fund).portfolio.orders
    for order in orders:
        if order.client_id and is_order_key(order.client_id) and order.client_id not in still_open:
            facts = (entry.fact for entry in reading.entries(market=order.market))
            if not any(isinstance(fact, Intended) and fact.order == order.client_id for fact in facts):
                return f"it has no record of the order {order.id} that Oddsmith placed in {order.market}"
    return None


def halt_rewound(runtime: Runtime, fund: str, evidence: str) -> None:
    """Its forecasts lapse too: what came of them is not known, and one could buy back what was stopped out."""
    reason = (
        f"{REWOUND} ({evidence}). It is an older copy, or another home trades the account, so halts, stops and "
        "stop-outs may be missing. Compare `oddsmith status` with the venue. Positions shown as by hand are never "
        "sold until you set manage_positions = true and give them their stops again. Then `oddsmith resume`"
    )
    with runtime.ledger.write() as writing:
        writing.append(Halted(fund, reason))
        for market, record in writing.live(MARKETS).items():
            writing.append(*(Lapsed(fund, market, each.version) for each in record.forecasts if fund in each.funds))


def _origin(runtime: Runtime) -> str:
    """What every copy of a ledger has in common, and no other ledger."""
    with runtime.ledger.read() as reading:
        return (reading.hash_of(1) or "")[:16]


def _load(path: Path) -> Watermark | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Watermark)
    except (OSError, msgspec.MsgspecError):
        return None
