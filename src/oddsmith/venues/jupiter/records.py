"""From a wallet's history and positions to the engine's fills, holdings and payouts. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from msgspec.structs import replace

from oddsmith.domain.accounts import Holding, Payout, VenueFill, VenueOrder
from oddsmith.domain.books import Side
from oddsmith.domain.money import CENT, ZERO, total
from oddsmith.venues.jupiter import wire
from oddsmith.venues.jupiter.wire import units

_QUIET = timedelta(minutes=1)  # after the keeper's last word, an order is over even if no row says so


@dataclass(frozen=True)
class Trail:
    """The history of one order, oldest first."""

    rows: list[wire.Happening]

    def is_over(self, now: datetime, *, listed: bool) -> bool:
        """`listed` is whether the venue has it among the open orders."""
        quiet = now - moment(self.rows[-1]) >= _QUIET
        if self._of("order_filled") or self._of("order_failed"):
            return bool(self._of("order_closed")) or (quiet and not listed)
        # The row of a fill may come after the row that closes its order.
        return bool(self._of("order_closed")) and quiet and self._spent <= CENT

    @property
    def contracts(self) -> Decimal:
        """As ordered, or zero if that was too long ago to be here."""
        return max((units(row.contracts_micro) for row in self._of("order_created")), default=ZERO)

    def fills(self) -> list[VenueFill]:
        """Nobody has seen whether several rows are parts or running totals. They are parts if that is possible."""
        fills = [_fill(row) for row in self._of("order_filled")]
        first = self.rows[0]
        if first.is_buy:
            most, used = self._spent, self._worth(fills)
        else:
            most, used = self.contracts, total(each.contracts for each in fills)
        fills = fills[-1:] if self._of("order_created") and used > most + CENT else fills
        if first.is_buy and fills and self._of("order_closed") and all(map(_lacks_fee, self._of("order_filled"))):
            # A fee that no row gives is what the deposit lost beyond the contracts.
            fills[-1] = replace(fills[-1], fee=max(ZERO, most - self._worth(fills)))
        return fills

    def _worth(self, fills: Iterable[VenueFill]) -> Decimal:
        return total(each.contracts * self.rows[0].side.of(each.yes_price) for each in fills)

    @property
    def _spent(self) -> Decimal:
        """Of a buy's deposit."""
        refund = max((units(row.transfer_amount_token) for row in self._of("order_closed")), default=ZERO)
        return units(self.rows[0].deposit_amount_usd) - refund if self.rows[0].is_buy else ZERO

    def _of(self, kind: str) -> list[wire.Happening]:
        return [row for row in self.rows if row.event_type == kind]


def trails(history: Iterable[wire.Happening]) -> dict[str, Trail]:
    found: dict[str, Trail] = {}
    for row in sorted(history, key=lambda row: (row.timestamp, row.id)):
        if row.order_pubkey and row.event_type.startswith("order_"):
            found.setdefault(row.order_pubkey, Trail([])).rows.append(row)
    return found


def open_order(row: wire.Order) -> VenueOrder:
    contracts = Decimal(row.contracts + 1)  # the venue's count is floored
    return VenueOrder(
        id=row.pubkey,
        client_id=None,
        market=row.market,
        exposure=row.exposure,
        yes_limit=row.side.of(units(row.max_fill_price_usd)),
        contracts=contracts,
        filled=ZERO,
        remaining=contracts,
        open=True,
    )


@dataclass
class Estate:
    """The venue keeps YES and NO apart, and the ledger nets them. A pair is sure to pay $1, so it counts as that."""

    holdings: dict[str, Holding] = field(default_factory=dict)
    paired: Decimal = ZERO
    payouts: list[Payout] = field(default_factory=list)


def estate(positions: Sequence[wire.Position], history: Sequence[wire.Happening], now: datetime) -> Estate:
    live, lost = defaultdict[str, dict[Side, wire.Position]](dict), dict[str, tuple[Side, Decimal]]()
    claims, found = defaultdict[str, list[wire.Happening]](list), Estate()
    for row in history:
        if row.event_type == "position_lost":
            lost[row.market] = row.side, _settled(row)
        elif row.event_type == "payout_claimed":
            claims[row.market].append(row)
    for held in positions:
        if is_live(held):
            live[held.market][held.side] = held
        elif held.contracts_micro and _has_lost(held):
            lost[held.market] = held.side, units(held.contracts_micro)
    for market, sides in live.items():
        _hold(found, market, sides, lost[market][1] if market in lost else ZERO)
    # A loss names its side, since the claim on the other side may not be in the history yet.
    found.payouts += [
        Payout(market, ZERO, now, lost[market][0]) for market in sorted(lost.keys() - live - claims.keys())
    ]
    for market in sorted(claims.keys() - live):
        sizes = [*map(_settled, claims[market]), *([lost[market][1]] if market in lost else [])]
        pairs = min(sizes) if len(sizes) > 1 else ZERO
        paid = total(units(row.payout_amount_usd) for row in claims[market])
        found.payouts.append(Payout(market, max(ZERO, paid - pairs), max(map(moment, claims[market]))))
    return found


def deposited(history: Iterable[wire.Happening], now: datetime) -> Decimal:
    """Into orders, in the last hour."""
    created = (row for row in history if row.event_type == "order_created")
    return total(units(row.deposit_amount_usd) for row in created if now - moment(row) < timedelta(hours=1))


def is_live(position: wire.Position) -> bool:
    """Whether it may yet pay."""
    return bool(position.contracts_micro) and not (position.claimed or _has_lost(position))


def moment(row: wire.Happening) -> datetime:
    return datetime.fromtimestamp(row.timestamp, UTC)


def _hold(found: Estate, market: str, sides: dict[Side, wire.Position], lost: Decimal) -> None:
    larger, *smaller = sorted(sides.values(), key=lambda each: -each.contracts_micro)
    size, other = units(larger.contracts_micro), units(smaller[0].contracts_micro) if smaller else lost
    found.paired += min(size, other)
    if net := size - other:
        # Where the side that lost was the larger, what is left of it is held, worthless, until the other is paid.
        side, cost = (larger.side, units(larger.total_cost_usd) * net / size) if net > 0 else (larger.side.other, ZERO)
        found.holdings[market] = Holding(side, abs(net), cost, ZERO if larger.open_orders else max(ZERO, net))


def _has_lost(position: wire.Position) -> bool:
    result = position.market_metadata.result if position.market_metadata else None
    return result == position.side.other and not position.claimable


def _settled(row: wire.Happening) -> Decimal:
    return units(row.contracts_settled_micro) or units(row.contracts_micro)


def _lacks_fee(row: wire.Happening) -> bool:
    return row.fee_usd in (None, "")


def _fee(row: wire.Happening) -> Decimal:
    if _lacks_fee(row) and not row.is_buy and (net := units(row.net_proceeds_usd)):
        return max(ZERO, units(row.filled_contracts_micro) * units(row.avg_fill_price_usd) - net)
    return units(row.fee_usd)


def _fill(row: wire.Happening) -> VenueFill:
    if not units(row.avg_fill_price_usd):
        raise ValueError("a fill has no price")
    return VenueFill(
        id=str(row.id),
        market=row.market,
        order=row.order_pubkey,
        exposure=row.exposure,
        contracts=units(row.filled_contracts_micro),
        yes_price=row.side.of(units(row.avg_fill_price_usd)),
        fee=_fee(row),
        taker=True,
        at=moment(row),
    )
