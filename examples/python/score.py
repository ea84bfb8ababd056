"""Score forecasts against the market. `api.score` also takes the path of a CSV file."""

import random

from oddsmith import api

rng, rows = random.Random(1), []
for number in range(400):
    chance = rng.uniform(0.15, 0.85)
    price = round(chance + rng.uniform(-0.1, 0.1), 2)
    market = {"market": number, "market_price": price, "yes_bid": price - 0.01, "yes_ask": price + 0.01}
    market["outcome"] = int(rng.random() < chance)
    rows.append({"forecaster": "sharp", "probability": chance, **market})
    rows.append({"forecaster": "guesser", "probability": rng.random(), **market})

for each in api.score(rows).forecasters:
    print(f"{each.name:8} Brier {each.brier:.3f} against {each.market_brier:.3f}, evidence {each.evidence:.3g}")
