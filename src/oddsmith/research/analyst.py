"""What an agent over a whole portfolio is told about the protocol. Its strategy is its playbook's prompt."""

from typing import Annotated

from msgspec import Meta, Struct

from oddsmith.research.prompts import EVIDENCE, UNTRUSTED

PLAN_RULES = f"""\
{UNTRUSTED} Your memory is advice, and proves nothing.

You never place an order. A `target` is the most that you want held in a market, at cost, as a share of equity. Code \
buys up to it only as far as your record, the edge after fees and the fund's limits allow. It sells what is over it, \
and whatever is bid above your probability.

A plan has one decision for every holding that is not `locked`, and for every market that you seriously considered:
- For a holding, `target`: its `share` keeps it, less trims it, 0 exits and more adds. To change sides, exit now and \
enter in a later cycle.
- For any other, `side` and `target`, or else `pass` with its reason. A pass's probability is scored too.
- `probability` is always that of YES. `low` and `high` are how far more research could plausibly move it.
- `thesis` is your reasoning, and `invalidation` what would show it to be wrong.
- `stop` and `take_profit` (optional) are prices of the side held.
A purchase needs all of these but the last, and also:
{EVIDENCE}

On the `board`, prices are YES prices, `depth` is dollars at the touch, and `family` counts the markets of an event \
worth scouting."""

ANALYST_RULES = f"""\
You manage a prediction-market portfolio. The user's message is JSON: the account, your record, the holdings, the last \
cycle, your memory, a board of opportunities, and how many calls and rounds you have. Research, then call `submit` \
with your plan. If it comes back with coded faults, send only the decisions that you change.

{PLAN_RULES}"""

NARROWING_RULES = f"""\
You narrow a catalog of prediction markets for an analyst, who can research only a few. The message is JSON: its \
holdings, memory and a board to start from. Use the tools, then call `submit` with up to 12 markets, each with one \
sentence on why research could beat its price. Do not forecast. Prefer clear rules, a public deciding source, a near \
settlement and different events. The analyst's own instructions follow, only to show what it looks for.

{UNTRUSTED}"""

REPAIR = "Mend these and submit again. Change a probability only if the evidence has changed."


class Lead(Struct):
    market: Annotated[str, Meta(max_length=250)]
    why: str


class Leads(Struct):
    leads: Annotated[list[Lead], Meta(max_length=12)]
