"""Running the `solo` playbooks: shortlist, research concurrently, and append what comes back."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import chain, zip_longest

from oddsmith.catalog.scanner import Scanner
from oddsmith.catalog.twins import Outline, find_twins
from oddsmith.config.playbooks import Playbook
from oddsmith.domain.forecasts import Payer
from oddsmith.domain.markets import Status, venue_of
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.engine.desk import staff_of
from oddsmith.engine.forecasts import refused, stamp
from oddsmith.engine.funds import Fund, fund_ids
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.shortlist import Shortlist, fits
from oddsmith.engine.skills import library
from oddsmith.ledger.standings import version_standing
from oddsmith.ledger.views import MARKETS
from oddsmith.research.desk import Desk
from oddsmith.research.job import Job, Subject
from oddsmith.tasks import together
from oddsmith.venues.hub import Snapshot, readable
from oddsmith.venues.protocol import Listing

_RECENT = timedelta(minutes=1)  # for what a job is told of its markets


class Researchers:
    def __init__(
        self,
        runtime: Runtime,
        desk: Desk,
        funds: Sequence[Fund],
        playbooks: Sequence[Playbook],
        parents: Mapping[str, str],
    ) -> None:
        """`parents` names the parent of each running experiment."""
        self._runtime, self._funds, self._playbooks = runtime, funds, playbooks
        self._staff = staff_of(runtime, desk)
        self._parents = parents
        self._library = library(runtime)

    async def run(self, scanner: Scanner) -> None:
        work = [(playbook, [listing.market for listing in event]) for playbook, event in await self._work(scanner)]
        slots, done, hub, clock = self._staff.slots(), 0, self._runtime.venues, self._runtime.clock
        # One reading serves every job that starts soon. Kalshi takes seven requests for one event, or for them all.
        read_at, every = clock.now(), [market for _, markets in work for market in markets]
        early = readable(await hub.snapshots(each for each in every if hub.readers[venue_of(each)].batches_books))

        async def one(playbook: Playbook, markets: list[str]) -> None:
            nonlocal done
            async with slots:
                self._runtime.progress(f"Researching: {done} of {len(work)} events done")
                recent = abs(clock.now() - read_at) < _RECENT and all(each in early for each in markets)
                await self._research(
                    playbook, {each: early[each] for each in markets} if recent else await hub.snapshots(markets)
                )
                done += 1

        await together(one(*each) for each in work)

    async def _work(self, scanner: Scanner) -> list[tuple[Playbook, list[Listing]]]:
        """Playbooks take turns, the most trusted first, so that a short budget does not always fail the same one."""
        ranked, queues, runtime = scanner.ranked(), [], self._runtime
        with runtime.ledger.read() as reading:
            order = sorted(
                self._playbooks,
                key=lambda each: -version_standing(reading, each.version, runtime.settings.standing).trust,
            )
        for playbook in order:
            parent = next((each for each in order if each.name == self._parents.get(playbook.name)), None)
            # An experiment only follows its parent, unless it tries another universe or a fund has adopted it.
            adopted = fund_ids(self._funds, playbook) != (playbook.name,)
            if parent is None or adopted or parent.spec.universe != playbook.spec.universe:
                events = await Shortlist(runtime, playbook, self._funds, scanner).for_research(ranked)
                queues.append([(playbook, event) for event in events])
        turns = filter(None, chain.from_iterable(zip_longest(*queues)))
        work = (
            each
            for playbook, event in turns
            for each in ((playbook, event), *self._followers(playbook, event, scanner))
        )
        return list({(playbook.name, event[0].event): (playbook, event) for playbook, event in work}.values())

    def _followers(
        self, parent: Playbook, event: list[Listing], scanner: Scanner
    ) -> Iterator[tuple[Playbook, list[Listing]]]:
        """Its experiments forecast each event that is new to it too, at the same time."""
        for child in (each for each in self._playbooks if self._parents.get(each.name) == parent.name):
            with self._runtime.ledger.read() as reading:
                old = any(
                    parent.version in each.forecast_by
                    for each in reading.some(MARKETS, (each.market for each in event)).values()
                )
            listed = next(
                each.events[event[0].event] for each in scanner.catalogs if each.venue == venue_of(event[0].market)
            )
            if not old and (fitting := [each for each in event if fits(child.spec.universe, each, listed)]):
                yield child, fitting

    async def _research(self, playbook: Playbook, read: Mapping[str, Snapshot | Refusal]) -> None:
        runtime, payers = self._runtime, fund_ids(self._funds, playbook)
        before = {
            key: each
            for key, each in read.items()
            if isinstance(each, Snapshot) and each.market.state.status is Status.OPEN
        }
        skipped = [
            each
            if isinstance(each, Refusal)
            else Refusal(key, Reason.NOT_OPEN, f"the market is {each.market.state.status}")
            for key, each in read.items()
            if key not in before
        ]
        runtime.ledger.append(*refused(skipped, payers))
        if not before:
            return
        # An account gets only the skills that were approved, so it may need a run of its own.
        groups = defaultdict(list)
        for fund in (fund for fund in self._funds if fund.id in payers):
            skills = self._library.relevant(fund, [each.market for each in before.values()])
            groups[tuple((skill.name, skill.body) for skill in skills)].append(fund)
        for texts, funds in groups.items():
            await self._run_job(playbook, funds, before, dict(texts))

    async def _run_job(
        self, playbook: Playbook, funds: list[Fund], before: dict[str, Snapshot], skills: dict[str, str]
    ) -> None:
        runtime, payers = self._runtime, tuple(fund.id for fund in funds)
        job = Job(
            payer=Payer(playbook.version, payers),
            model=playbook.spec.model or "",
            prompt=playbook.text,
            solo=playbook.spec.solo,
            at=runtime.clock.now(),
            subjects=tuple(map(_subject, before.values())),
            related=await self._twins(list(before.values())) if playbook.spec.universe.related else (),
            skills=skills,
        )
        outcome = await self._staff.research(job)
        for text in outcome.documents.values():
            runtime.documents.keep(text)
        runtime.ledger.append(*refused(outcome.refusals, payers))
        await stamp(runtime, playbook, funds, outcome.findings, before)

    async def _twins(self, snapshots: list[Snapshot]) -> tuple[Subject, ...]:
        venues = sorted({venue for fund in self._funds for venue in fund.venues})
        twins = find_twins(
            self._runtime.catalogs.stored(venues), (Outline.of_market(each.market) for each in snapshots)
        )
        read = await self._runtime.venues.snapshots(twin.market for twin in twins.values())
        return tuple(_subject(each) for each in read.values() if isinstance(each, Snapshot))


def _subject(snapshot: Snapshot) -> Subject:
    return Subject(snapshot.market, snapshot.book.touch)
