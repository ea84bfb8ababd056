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


class Watermarks:
    def __init__(self, runtime: Runtime, fund: str, *, live: bool) -> None:
        """An observer leaves the machine's own alone: it may be working on a copy of the home."""
        self._runtime, self._fund = runtime, fund
        with runtime.ledger.read() as reading:
            name = f"{(reading.hash_of(1) or '')[:16]}-{fund.replace('/', '.')}"
        folders = {runtime.home.state, *[runtime.machine_state] * live}
        self._paths = [folder / "watermarks" / name for folder in sorted(folders)]

    @property
    def missing(self) -> bool:
        return not any(map(_load, self._paths))

    def check(self) -> None:
        """Halt the fund if its ledger has fallen short of them, and then raise them."""
        marks = list(filter(None, map(_load, self._paths)))  # first, since another process may be raising them
        if not marks and self._runtime.postgres:
            return  # a machine may be new to the database for every cycle, so the venue's records must tell
        with self._runtime.ledger.read() as reading:
            lost = max((seq for seq, digest in marks if reading.hash_of(seq) != digest), default=None)
            was_live = reading.get(FUNDS, self._fund).mode == "live"
        if lost:
            halt_rewound(self._runtime, self._fund, f"the entry {lost:,} that it once had is gone")
        elif was_live and not marks:
            halt_rewound(self._runtime, self._fund, "it has traded live, but not in this home or on this machine")
        self.lift()

    def lift(self) -> None:
        with self._runtime.ledger.read() as reading:
            mark = reading.head()[:2]
        for path in self._paths:
            with suppress(OSError):  # one that is left behind halts nothing, and a full disk must not hold up an exit
                if _load(path) != mark:
                    replace_file(path, msgspec.json.encode(mark))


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
        f"the ledger seems to be an older copy ({evidence}), so it may have lost halts, stops and stop-outs. "
        "Compare `oddsmith status` with the venue, set the stops again, and `oddsmith resume`"
    )
    with runtime.ledger.write() as writing:
        writing.append(Halted(fund, reason))
        for market, record in writing.live(MARKETS).items():
            writing.append(*(Lapsed(fund, market, each.version) for each in record.forecasts if fund in each.funds))


def _load(path: Path) -> Watermark | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Watermark)
    except (OSError, msgspec.MsgspecError):
        return None
