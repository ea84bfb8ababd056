"""How far the quotes have moved each fund since it was marked, worked out in columns. It only says when to mark."""

from collections.abc import Iterable, Sequence

import numpy as np

from oddsmith.backtest.board import Board
from oddsmith.domain.books import Side
from oddsmith.engine.funds import Fund
from oddsmith.ledger.views import FUNDS


class Drift:
    def __init__(self, board: Board, funds: Sequence[Fund], share: float) -> None:
        self._board, self._funds, self._share = board, funds, share
        self._held: dict[tuple[int, int], tuple[float, float]] = {}  # by fund and bid: contracts, and that bid then
        self._columns: tuple[np.ndarray, ...] | None = None
        self._allowed = np.zeros(len(funds))
        self.restart()

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def is_large(self) -> bool:
        if not self._held:
            return False
        if self._columns is None:
            self._columns = (*np.array(list(self._held)).T, *np.array(list(self._held.values())).T)
        funds, places, contracts, marked = self._columns
        moves = np.bincount(funds, contracts * (self._board.bids(places) - marked), len(self._funds))
        return bool((np.abs(moves) > self._allowed).any())

    def restart(self) -> None:
        """Every position has just been marked."""
        portfolios = [self._board.past.views.get(FUNDS, fund.id).portfolio for fund in self._funds]
        self._allowed = self._share * np.array([float(each.equity) for each in portfolios])
        self._held.clear()
        self.hold({market for each in portfolios for market in each.positions})

    def hold(self, markets: Iterable[str]) -> None:
        """What is held of these markets may have changed, and if so it has just been marked."""
        board, markets, changed = self._board, list(markets), {}
        for number, fund in enumerate(self._funds):
            positions = board.past.views.get(FUNDS, fund.id).portfolio.positions
            for market in markets:
                for place, side in enumerate(Side, 2 * board.places[market]):
                    held = positions.get(market)
                    if not (held and held.side is side):
                        self._held.pop((number, place), None)
                    elif self._held.get((number, place), (0.0,))[0] != (contracts := float(held.contracts)):
                        changed[number, place] = contracts
        if changed:
            bids = board.bids(np.array([place for _, place in changed])).tolist()
            self._held.update(zip(changed, zip(changed.values(), bids, strict=True), strict=True))
        self._columns = None
