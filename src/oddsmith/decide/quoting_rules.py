"""The constants of market making."""

from oddsmith.decide.rules import Rules


class QuotingRules(Rules, frozen=True, kw_only=True):
    markets: tuple[str, ...] = ()
