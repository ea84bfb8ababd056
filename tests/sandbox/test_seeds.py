"""Over many worlds, capital follows skill.

To stay quick, opinions are submitted as they are, with no model in between. `make study` runs the whole demo.
"""

import asyncio
from contextlib import closing
from statistics import median

from oddsmith.config.home import Home
from oddsmith.config.settings import FundSettings, Settings
from oddsmith.domain.forecasts import Estimate, Rationale
from oddsmith.engine.cycle import cycle
from oddsmith.engine.forecasts import record_forecasts
from oddsmith.engine.funds import open_funds
from oddsmith.reports.score import scores
from oddsmith.reports.status import status
from oddsmith.research.job import Finding
from oddsmith.sandbox.rehearsal import begin_anew, simulated_runtime
from oddsmith.sandbox.world import World
from tests.builders import D

SKILLS = ("strong", "none")


async def live(runtime, world, days):
    for _ in range(days):
        now = runtime.clock.now()
        new = [event.contracts[0] for event in world.events(now, "kalshi") if (now - event.opens_at).days == 0]
        snapshots = await runtime.venues.snapshots(f"kalshi:{contract.ticker}" for contract in new)
        for skill in SKILLS:
            estimates = (Estimate(f"kalshi:{each.ticker}", D(f"{world.opinion(each, skill, now):.3f}")) for each in new)
            findings = [Finding(estimate, Rationale()) for estimate in estimates]
            record_forecasts(runtime, runtime.playbook(skill), open_funds(runtime), findings, snapshots)
        await cycle(runtime, "monitor")
        await asyncio.sleep(86400)


def test_the_skilled_forecaster_gains_capital_and_the_one_with_no_skill_loses_it(home):
    for skill in SKILLS:
        (home / "playbooks" / skill).mkdir(parents=True)
        (home / "playbooks" / skill / "playbook.toml").write_text('method = "external"')
    settings = Settings(funds={skill: FundSettings(playbooks=(skill,)) for skill in SKILLS})
    budgets, profits = {skill: [] for skill in SKILLS}, {skill: [] for skill in SKILLS}
    for seed in range(5):
        begin_anew(Home(home, simulated=True), seed)
        with closing(simulated_runtime(Home(home, simulated=True), settings)) as runtime:
            runtime.run(live(runtime, World(seed), days=25))
            for forecaster, fund in zip(scores(runtime).forecasters, status(runtime).funds, strict=True):
                assert (forecaster.status == "promoted") <= (forecaster.name == "strong")
                budgets[forecaster.name].append(forecaster.budget)
                profits[fund.name].append(fund.net_profit)
    # Both start with a tenth of equity.
    assert min(budgets["strong"]) > 0.1 > max(budgets["none"])
    assert median(profits["strong"]) > max(0, median(profits["none"]))
