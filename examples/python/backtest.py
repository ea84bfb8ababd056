"""Backtest a function, and sweep a setting. Give a file of quotes, or it makes some up."""

import sys

import numpy as np
from made_up import made_up_quotes

from oddsmith import api


def back_favourites(quotes: api.Quotes) -> api.Column:
    return np.where(quotes.mid > 0.7, quotes.mid**0.4, np.nan)


outcome = api.backtest(
    sys.argv[1] if sys.argv[1:] else made_up_quotes(),
    playbooks=[back_favourites],
    fund="back_favourites",
    sweep={"limits.kelly_fraction": [0.1, 0.5]},
    jobs=1,
)
for trial in outcome.backtest.trials:
    [fund] = trial.funds
    print(trial.settings, f"earlier {fund.earlier.net_return:+.1%}, held out {fund.held_out.net_return:+.1%}")
print(*outcome.backtest.assumptions.values(), sep="\n")
