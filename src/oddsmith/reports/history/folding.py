"""Running the ledger's own fold over new entries, and noting what each changed."""

from collections.abc import Mapping
from decimal import Decimal

from msgspec.structs import replace

from oddsmith.decide.rules import StandingRules
from oddsmith.decide.standing import Score
from oddsmith.domain.forecasts import playbook_of
from oddsmith.domain.money import ZERO, added, split
from oddsmith.domain.orders import Fill
from oddsmith.ledger import entries as facts
from oddsmith.ledger.fold import fold
from oddsmith.ledger.records import Records
from oddsmith.ledger.standings import version_standing
from oddsmith.ledger.views import FUNDS, MARKETS, PLAYBOOKS, SCORES, VERSIONS, shadow_of
from oddsmith.reports.history import shapes
from oddsmith.reports.history.funds import Stretch, compare, joined
from oddsmith.reports.history.shapes import ALL, Adoption, Calibration, Cursor, CycleTally, Track, filed, thinned
from oddsmith.reports.results.accuracy import Bin
from oddsmith.reports.results.lineage import CodeLineage, Stint

CONTROL = "control"
_DAY = 86400


class Folding:
    """One transaction's worth. The result does not depend on where one ends and the next begins."""

    def __init__(self, records: Records, cursor: Cursor, rules: StandingRules) -> None:
        self._records, self._rules = records, rules
        self._entry, self._at, self._code = cursor.entries, cursor.at, cursor.code
        self._stretches: dict[str, Stretch] = {}

    def take(self, entry: facts.Entry) -> None:
        fact = entry.fact
        if isinstance(fact, facts.VersionAdopted) or self._is_new_code(fact):
            self._cut(entry)
        elif self._at and self._at.date() != entry.at.date():
            self._save()
        concerned = [key for key in _concerned(fact) if self._records.find(FUNDS, key)]
        pairs = [(self._stretch(key), self._stretch(shadow_of(key))) for key in concerned]
        fold(self._records, fact, entry.at)
        if isinstance(fact, facts.FundOpened):
            self._stretches[fact.fund] = Stretch(self._records, fact.fund, Track())
            pairs = [(self._stretches[fact.fund], None)]
        for own, shadow in pairs:
            if own:
                own.replay.take(entry)
            if shadow:
                shadow.replay.follow_account(entry)
        self._note(entry)
        self._count(entry)
        self._entry, self._at = entry.seq, entry.at

    def finish(self, entries: int, digest: str) -> None:
        self._save()
        self._records.put(shapes.CURSOR, "", Cursor(entries, digest, self._at, self._code))
        self._records.flush()

    def _stretch(self, fund: str) -> Stretch | None:
        if fund not in self._stretches and self._records.find(FUNDS, fund) is not None:
            self._stretches[fund] = Stretch(self._records, fund, self._records.find(shapes.TRACKS, fund) or Track())
        return self._stretches.get(fund)

    def _is_new_code(self, fact: facts.AnyFact) -> bool:
        if not isinstance(fact, facts.CycleStarted):
            return False
        last = self._records.find(shapes.DEPLOYMENTS, self._code)
        return last is None or (last.engine, last.commit) != (fact.engine, fact.commit)

    def _cut(self, entry: facts.Entry) -> None:
        """What came before belongs to the old version of the code or of the playbook."""
        for fund in self._records.live(FUNDS):
            if stretch := self._stretch(fund):
                stretch.replay.keep_last_point()
        self._save()
        if isinstance(fact := entry.fact, facts.CycleStarted):
            self._code = filed(ALL, entry.seq)
            self._records.put(shapes.DEPLOYMENTS, self._code, CodeLineage(fact.engine, fact.commit, entry.at, []))
        elif isinstance(fact, facts.VersionAdopted) and not self._records.find(shapes.ADOPTIONS, fact.version):
            self._records.put(shapes.ADOPTIONS, fact.version, Adoption(entry.at, fact.document))

    def _save(self) -> None:
        records = self._records
        eras = {key: each.opened_at for key, each in records.live(FUNDS).items() if is_control(key)}
        control = self._stretch(max(eras, key=eras.__getitem__)) if eras else None
        navs = control.navs() if control else []
        running = [line[-1] for name, line in records.live(PLAYBOOKS).items() if playbook_of(line[-1]) == name]
        for stretch in self._stretches.values():
            if stint := stretch.save(self._entry):
                self._credit(stretch, stint, running)
        self._stretches = {}
        if control and navs:
            compare(records, control.fund, navs)
        for version in running:
            self._note_standing(version)

    def _credit(self, stretch: Stretch, stint: Stint, running: list[str]) -> None:
        records = self._records
        idle = records.get(FUNDS, stint.fund).retired_at and not (stint.fills or stint.profit)
        if not idle and (code := records.find(shapes.DEPLOYMENTS, self._code)):
            funds = _with({each.fund: each for each in code.funds}, stint)
            records.put(shapes.DEPLOYMENTS, self._code, replace(code, funds=list(funds.values())))
        for version in running:
            self._credit_version(version, replace(stint, fills=0, fees=ZERO, profit=ZERO))
        for fill in stretch.fills:
            for version, fee in split(fill.fee, fill.shares).items():
                if (adoption := records.find(shapes.ADOPTIONS, version)) and (last := adoption.funds.get(stint.fund)):
                    self._credit_version(version, replace(last, net_return=0.0, fills=1, fees=fee))

    def _credit_version(self, version: str, stint: Stint) -> None:
        adoption = self._records.get(shapes.ADOPTIONS, version)
        self._records.put(shapes.ADOPTIONS, version, replace(adoption, funds=_with(adoption.funds, stint)))

    def _note_standing(self, version: str) -> None:
        if self._at and self._records.get(VERSIONS, version).forecasts:
            standing, name = version_standing(self._records, version, self._rules), playbook_of(version)
            day = self._at.timestamp() // _DAY * _DAY
            earlier = [each for each in self._records.find(shapes.STANDINGS, name) or () if each[0] != day]
            sample = (day, standing.evidence, standing.trust, standing.budget)
            self._records.put(shapes.STANDINGS, name, thinned([*earlier, sample]))

    def _note(self, entry: facts.Entry) -> None:
        records = self._records
        match fact := entry.fact:
            case facts.Forecasted(forecast=made):
                self._price(entry, fact.market, made.playbook, made.estimate.probability)
                if made.touch:
                    self._price(entry, fact.market, shapes.MID, made.touch.mid)
            case facts.Sampled():
                self._price(entry, fact.market, shapes.MID, fact.mid)
            case facts.Quoted():
                for market, mid in fact.mids.items():
                    self._price(entry, market, shapes.MID, mid)
            case facts.Marked():
                held = records.get(FUNDS, fact.fund).portfolio.positions
                for market, mark in fact.marks.items():
                    if market in held and not mark.stale:
                        self._price(entry, market, shapes.MARK, held[market].side.of(mark.price))
            case facts.Settled():
                self._calibrate(fact)
            case facts.Spent():
                key, name = filed(ALL, fact.day.isoformat()), playbook_of(fact.version)
                bill = records.find(shapes.BILLS, key) or {}
                records.put(shapes.BILLS, key, bill | {name: added(bill.get(name, {}), {fact.service: fact.dollars})})

    def _price(self, entry: facts.Entry, market: str, series: str, price: Decimal) -> None:
        known = self._records.find(shapes.PRICES, market) or {}
        samples = thinned([*known.get(series, ()), (entry.at.timestamp(), float(price))])
        self._records.put(shapes.PRICES, market, known | {series: samples})

    def _calibrate(self, fact: facts.Settled) -> None:
        """Each playbook's first forecast that counts."""
        market, firsts = self._records.get(MARKETS, fact.market), dict[str, Score]()
        for version in sorted(market.scored_at, key=market.scored_at.__getitem__):
            event = self._records.get(SCORES, f"{version} {market.risk_group}")
            firsts.setdefault(playbook_of(version), event.scores[fact.market])
        for name, score in firsts.items():
            known, paid = self._records.find(shapes.CALIBRATIONS, name) or Calibration(), float(fact.payout)
            own, mid = _binned(known.own, score.probability, paid), _binned(known.market, score.mid, paid)
            self._records.put(shapes.CALIBRATIONS, name, Calibration(own, mid))

    def _count(self, entry: facts.Entry) -> None:
        fact, tally = entry.fact, self._records.find(shapes.TALLIES, entry.cycle) if entry.cycle else None
        if isinstance(fact, facts.CycleStarted) and tally is None:
            tally = CycleTally(fact.key, fact.cycle, entry.at, entry.at)
            for heading in (ALL, fact.cycle):
                self._records.put(shapes.CYCLE_KEYS, filed(heading, entry.seq), fact.key)
        if tally is None:
            return
        match fact:
            case facts.CycleEnded():
                tally.outcome = "failed" if fact.failed else "done"
            case facts.Forecasted():
                tally.forecasts += 1
            case facts.Refused():
                tally.refusals += 1
            case facts.Intended():
                tally.orders += 1
            case facts.Reported(event=Fill()):
                tally.fills += 1
            case facts.Spent():
                tally.cost += fact.dollars
        tally.last_at = entry.at
        self._records.put(shapes.TALLIES, tally.key, tally)


def is_control(fund: str) -> bool:
    return fund.partition("/")[0] == CONTROL


def _concerned(fact: facts.AnyFact) -> tuple[str, ...]:
    if isinstance(fact, facts.Forecasted | facts.Spent):
        return fact.funds if isinstance(fact, facts.Spent) else fact.forecast.funds
    return tuple(filter(None, [getattr(fact, "fund", None)]))


def _with(stints: Mapping[str, Stint], later: Stint) -> dict[str, Stint]:
    return {**stints, later.fund: joined(stints.get(later.fund), later)}


def _binned(bins: dict[int, Bin], stated: float, paid: float) -> dict[int, Bin]:
    tenth = min(9, int(stated * 10))
    old = bins.get(tenth, Bin(0, 0.0, 0.0))
    count = old.forecasts + 1
    new = Bin(count, old.stated + (stated - old.stated) / count, old.realised + (paid - old.realised) / count)
    return bins | {tenth: new}
