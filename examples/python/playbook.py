"""Try the playbook in the folder beside this file."""

from pathlib import Path

from made_up import made_up_quotes

from oddsmith import api

outcome = api.backtest(made_up_quotes(), playbooks=[Path(__file__).parent / "fade_longshots"])
for name in ("fade_longshots", "control"):
    fund = outcome.fund(name)
    print(f"{name}: {fund.fills} fills, {fund.net_return:+.1%}, drawdown {fund.max_drawdown:.1%}")
