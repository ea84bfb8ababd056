"""Pooling several runs' findings on one market. Pure."""

from collections.abc import Sequence
from statistics import median

from oddsmith.domain.forecasts import Estimate
from oddsmith.research.job import Finding


def pool(findings: Sequence[Finding]) -> Finding:
    """The median, which one misled run cannot move far.

    The bounds are the median bounds, widened to take in every run's probability, so disagreement shrinks the bet.
    The lowest ceiling holds. The pool may buy only if at least half of the runs verified.
    """
    if len(findings) == 1:
        return findings[0]
    estimates = [finding.estimate for finding in findings]
    probabilities = [estimate.probability for estimate in estimates]
    probability = median(probabilities)
    low = median(each.probability if each.low is None else each.low for each in estimates)
    high = median(each.probability if each.high is None else each.high for each in estimates)
    verified = [finding for finding in findings if not finding.estimate.unverified]
    majority = verified if 2 * len(verified) >= len(findings) else [f for f in findings if f.estimate.unverified]
    typical = min(majority, key=lambda finding: abs(finding.estimate.probability - probability))
    pooled = Estimate(
        typical.estimate.market,
        probability,
        low=min(low, *probabilities),
        high=max(high, *probabilities),
        ceiling=min((each.ceiling for each in estimates if each.ceiling is not None), default=None),
        unverified=typical.estimate.unverified,
    )
    return Finding(pooled, typical.rationale)
