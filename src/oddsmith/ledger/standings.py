"""Standings, read from the views."""

from oddsmith.decide.rules import StandingRules
from oddsmith.decide.standing import Standing, standing_of
from oddsmith.ledger.records import Records
from oddsmith.ledger.views import VERSIONS, VersionRecord


def version_standing(records: Records, version: str, rules: StandingRules) -> Standing:
    """Each version inherits min(1, its parent's evidence) as that stands today.

    An edit therefore cannot outrun bets that have yet to settle.
    """
    line = [records.find(VERSIONS, version) or VersionRecord(parent=None)]
    while parent := line[-1].parent:
        line.append(records.get(VERSIONS, parent))
    inherited = 1.0
    for record in reversed(line):
        standing = standing_of(record.tally, rules, inherited)
        inherited = min(1.0, standing.evidence)
    return standing
