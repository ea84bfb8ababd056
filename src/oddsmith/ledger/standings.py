"""Standings, read from the views."""

from itertools import takewhile

from oddsmith.decide.rules import StandingRules
from oddsmith.decide.standing import Standing, standing_of
from oddsmith.domain.forecasts import playbook_of
from oddsmith.ledger.records import Records
from oddsmith.ledger.views import PLAYBOOKS, VERSIONS, VersionRecord


def version_standing(records: Records, version: str, rules: StandingRules) -> Standing:
    """Each version inherits min(1, the evidence of the one before it) as that stands today.

    An edit therefore cannot outrun bets that have yet to settle, and neither can going back to an older text.
    """
    line, inherited = records.find(PLAYBOOKS, playbook_of(version)) or (), 1.0
    for earlier in takewhile(version.__ne__, line):
        inherited = min(1.0, standing_of(records.get(VERSIONS, earlier).tally, rules, inherited).evidence)
    return standing_of((records.find(VERSIONS, version) or VersionRecord()).tally, rules, inherited)
