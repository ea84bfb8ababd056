"""Time searches, facets, families and boards on a catalog swept from the synthetic venue. Figures are CPU time."""

import argparse
import json
import tempfile
import time
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path
from random import Random
from statistics import median
from typing import get_args

from benchmarks.processes import ODDSMITH, measure
from benchmarks.venue import CATEGORIES, serving
from oddsmith.catalog.board import BoardRules, board
from oddsmith.catalog.discovery import discover, facets, family
from oddsmith.catalog.search import Search, Sort
from oddsmith.catalog.store import Catalogs
from oddsmith.decide.rules import ScanRules

RULES = ScanRules()


def milliseconds(work):
    began = time.process_time()
    result = work()
    return 1000 * (time.process_time() - began), result


def filters(random):
    choices = {
        "category": random.choice(list(CATEGORIES)),
        "min_volume": random.choice((1, 100, 5000)),
        "min_move": random.choice((0.01, 0.05)),
        "max_spread": random.choice((0.02, 0.5)),
        "min_depth": random.choice((5, 200)),
        "min_interest": random.choice((10, 1000)),
        "min_price": random.choice((0.02, 0.4)),
        "max_days": random.choice((3, 30, 1000)),
    }
    return dict(random.sample(list(choices.items()), random.randint(0, 4))) | {"sort": random.choice(get_args(Sort))}


def workloads(catalog, random, count):
    """Every search is run over all open markets, and over those that pass the scanner."""
    questions = [each.question.split("(")[0].split() for each in catalog.listings("rowid % 10 = 0")]
    words = [word for word, _ in Counter(word for question in questions for word in question).most_common()]
    texts = {
        "common words": words[: count // 2] + [" ".join(random.sample(words[:8], 3)) for _ in range(count // 2)],
        "rare words": random.sample(words[len(words) // 4 :], count),
        "a whole title": [" ".join(each) for each in random.sample(questions, count)],
    }
    searches = {kind: [Search(text=text) for text in some] for kind, some in texts.items()}
    searches["filters only"] = [Search(**filters(random)) for _ in range(count)]
    searches["words and filters"] = [Search(text=word, **filters(random)) for word in words[:count]]
    mixed = [Search(), *(search for some in searches.values() for search in some[: count // 5])]

    def calls(function, some, **options):
        arguments = [([catalog], search, catalog.swept_at, RULES) for search in some]
        return [partial(function, *each, passing=passing, **options) for each in arguments for passing in (True, False)]

    events = random.sample(list(catalog.events), count)
    return {kind: calls(discover, some) for kind, some in searches.items()} | {
        "page 50": calls(discover, mixed, offset=980),
        "facets": calls(facets, mixed),
        "family": [partial(family, [catalog], event, catalog.swept_at) for event in events],
        **{
            f"board, {variant}": [partial(board, [catalog], RULES, BoardRules(variant=variant), catalog.swept_at)] * 3
            for variant in ("generalist", "quiet")
        },
    }


def report(folder, options):
    for label in ("which builds the index", "in a later process"):
        with closing(Catalogs(folder)) as catalogs:
            [catalog] = catalogs.stored()
            spent, _ = milliseconds(partial(discover, [catalog], Search(text="above"), catalog.swept_at, RULES))
        print(f"The first search, {label}: {spent:.0f} ms")
    print(f"The index takes {next(folder.glob('*.index')).stat().st_size / 1e6:.0f} MB.\n")
    print(f"{'':20}{'calls':>7}{'median ms':>11}{'worst ms':>10}{'most matches':>14}")
    with closing(Catalogs(folder)) as catalogs:
        [catalog] = catalogs.stored()
        discover([catalog], Search(), catalog.swept_at, RULES)
        for kind, calls in workloads(catalog, Random(options.seed), options.searches).items():
            times, results = zip(*map(milliseconds, calls), strict=True)
            most = f"{max(each.total for each in results):,}" if hasattr(results[0], "total") else ""
            print(f"{kind:20}{len(times):7}{median(times):11.1f}{max(times):10.1f}{most:>14}")
    print("\nThe target for a search or facets at 100,000 markets is 50 ms.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", type=int, default=100_000)
    parser.add_argument("--searches", type=int, default=40, help="of each kind")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        with serving(options.markets, options.seed) as origin:
            scan = [*ODDSMITH, "scan", "--venue", "kalshi", "--json", "--home", home]
            usage = measure(scan, KALSHI_API_BASE_URL=f"{origin}/trade-api/v2")
        print(f"{json.loads(usage.output)['markets_seen']:,} markets")
        report(next(Path(home).rglob("kalshi-*.db")).parent, options)


if __name__ == "__main__":
    main()
