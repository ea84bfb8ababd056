"""How far the quotes have moved each fund since it was marked, worked out in columns. It only says when to mark."""

from collections.abc import Iterable, Sequence

import numpy as np

from oddsmith.backtest.board import Board
from oddsmith.domain.books import Side
from oddsmith.domain.portfolio import Portfolio
from oddsmith.engine.funds import Fund
from oddsmith.ledger.views import FUNDS


class Drift:
    def __init__(self, board: Board, funds: Sequence[Fund], share: float) -> None:
        self._board, self._funds, self._share = board, funds, share
        self._rows: dict[tuple[int, str], int] = {}  # of each fund's holding in each market
        most = len(funds) * len(board.places)
        self._fund, self._place, self._side = np.zeros((3, most), dtype=np.intp)
        self._contracts, self._marked = np.zeros((2, most))  # and their bid then
        self.restart()

    @property
    def is_holding(self) -> bool:
        return bool(self._rows)

    def is_large(self) -> bool:
        used = slice(len(self._rows))
        moves = self._contracts[used] * (self._board.bids(self._place[used], self._side[used]) - self._marked[used])
        by_fund = np.bincount(self._fund[used], moves, len(self._funds)).tolist()
        return any(abs(move) > allowed for move, allowed in zip(by_fund, self._allowed, strict=True))

    def restart(self) -> None:
        """Every position has just been marked."""
        portfolios = self._portfolios()
        self._allowed = [self._share * float(each.equity) for each in portfolios]
        self._rows.clear()
        self.hold({market for each in portfolios for market in each.positions})

    def hold(self, markets: Iterable[str]) -> None:
        """What is held of these markets may have changed, and if so it has just been marked."""
        portfolios = self._portfolios()
        for market in markets:
            for fund, portfolio in enumerate(portfolios):
                held, row = portfolio.positions.get(market), self._rows.get((fund, market))
                side, contracts = (int(held.side is Side.NO), float(held.contracts)) if held else (0, 0.0)
                known = (0, 0.0) if row is None else (self._side.item(row), self._contracts.item(row))
                if (side, contracts) != known:
                    row, place = self._rows.setdefault((fund, market), len(self._rows)), self._board.places[market]
                    self._fund[row], self._place[row], self._side[row] = fund, place, side
                    self._contracts[row], self._marked[row] = contracts, self._board.bid(place, side)

    def _portfolios(self) -> list[Portfolio]:
        return [self._board.past.views.get(FUNDS, fund.id).portfolio for fund in self._funds]
