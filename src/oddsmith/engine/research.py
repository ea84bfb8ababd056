"""Running the `solo` playbooks: shortlist, research concurrently, and append what comes back."""

import asyncio
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest

from oddsmith.catalog.scanner import Scanner
from oddsmith.catalog.twins import Outline, find_twins
from oddsmith.config.playbooks import Playbook
from oddsmith.domain.books import Book
from oddsmith.domain.markets import Status
from oddsmith.domain.refusals import Reason, Refusal
from oddsmith.engine.forecasts import record_forecasts, refused
from oddsmith.engine.funds import Fund, fund_ids
from oddsmith.engine.runtime import Runtime
from oddsmith.engine.shortlist import Shortlist
from oddsmith.ledger.budget import DailyBudget
from oddsmith.research.access import Access
from oddsmith.research.desk import Desk
from oddsmith.research.job import Job, Subject
from oddsmith.research.solo import research
from oddsmith.venues.hub import Snapshot
from oddsmith.venues.rows import together


def desk_of(runtime: Runtime, payers: Mapping[str, tuple[str, ...]]) -> Desk:
    """`payers` names the funds that bear each playbook version's costs."""
    where, settings = runtime.environment, runtime.settings.research
    provider = where.provider or "openai-compatible"  # a user's own agent needs no model, and this has no search
    access = Access(
        provider, where.model_key, where.model_url, where.tavily_key, where.tavily_url, settings.search, settings.prices
    )
    budget = DailyBudget(runtime.ledger, settings.daily_budget, payers)
    return Desk(access, budget, runtime.clock, client=runtime.client, pages=runtime.pages)


class Researchers:
    def __init__(self, runtime: Runtime, funds: Sequence[Fund], playbooks: Sequence[Playbook]) -> None:
        """Raises `InputError` for a model that cannot be used, before anything is read or spent."""
        self._runtime, self._funds, self._playbooks = runtime, funds, playbooks
        self._desk = desk_of(runtime, {playbook.version: fund_ids(funds, playbook) for playbook in playbooks})
        for playbook in playbooks:
            self._desk.check(playbook.spec.model or "")

    async def run(self, scanner: Scanner) -> None:
        ranked, queues = scanner.ranked(), []
        for playbook in self._playbooks:
            events = await Shortlist(self._runtime, playbook, self._funds, scanner).for_research(ranked)
            queues.append([(playbook, [listing.market for listing in event]) for event in events])
        # Playbooks take turns, so that the budget does not run out on the same one every day.
        work = list(filter(None, chain.from_iterable(zip_longest(*queues))))
        slots, done = asyncio.Semaphore(self._runtime.settings.research.concurrency), 0

        async def one(playbook: Playbook, markets: list[str]) -> None:
            nonlocal done
            async with slots:
                self._runtime.progress(f"Researching: {done} of {len(work)} events done")
                await self._research(playbook, markets)
                done += 1

        await together(one(*each) for each in work)

    async def _research(self, playbook: Playbook, markets: list[str]) -> None:
        runtime, payers = self._runtime, fund_ids(self._funds, playbook)
        read = await runtime.venues.snapshots(markets)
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
        job = Job(
            version=playbook.version,
            model=playbook.spec.model or "",
            prompt=playbook.text,
            solo=playbook.spec.solo,
            at=runtime.clock.now(),
            subjects=tuple(map(_subject, before.values())),
            related=await self._twins(list(before.values())) if playbook.spec.universe.related else (),
        )
        outcome = await research(job, self._desk)
        for text in outcome.documents.values():
            runtime.documents.keep(text)
        runtime.ledger.append(*refused(outcome.refusals, payers))
        if outcome.findings:
            # A forecast whose book cannot be read now was still paid for: it is kept, unscored.
            empty = Book((), (), runtime.clock.now())
            read = await runtime.venues.snapshots(finding.estimate.market for finding in outcome.findings)
            after = {
                key: each if isinstance(each, Snapshot) else Snapshot(before[key].market, empty)
                for key, each in read.items()
            }
            record_forecasts(runtime, playbook, self._funds, outcome.findings, after)

    async def _twins(self, snapshots: list[Snapshot]) -> tuple[Subject, ...]:
        venues = {venue for fund in self._funds for venue in fund.venues}
        twins = find_twins(
            self._runtime.catalogs.stored(venues), (Outline.of_market(each.market) for each in snapshots)
        )
        read = await self._runtime.venues.snapshots(twin.market for twin in twins.values())
        return tuple(_subject(each) for each in read.values() if isinstance(each, Snapshot))


def _subject(snapshot: Snapshot) -> Subject:
    return Subject(snapshot.market, snapshot.book.touch)
