"""A research desk, made the same way on every machine."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

import httpx2
from msgspec import Struct

from oddsmith.config.environment import Environment
from oddsmith.config.settings import ResearchSettings
from oddsmith.config.workers import WorkerSettings
from oddsmith.ledger.budget import DailyBudget
from oddsmith.ledger.store import Ledger
from oddsmith.research.access import Access
from oddsmith.research.desk import Desk
from oddsmith.research.spending import Seller

if TYPE_CHECKING:
    from oddsmith.ledger.postgres import Postgres


class Quota(Struct, frozen=True):
    """The budget, prices and rate limits. The machine that sends a job decides them."""

    research: ResearchSettings
    workers: WorkerSettings


def open_desk(
    where: Environment,
    terms: Quota,
    ledger: Ledger,
    shared: "Postgres | None",
    client: httpx2.AsyncClient,
    pages: httpx2.AsyncClient,
) -> Desk:
    """`shared` keeps the rate limits, if other machines draw on them too."""
    access = Access(
        provider=where.provider or "openai-compatible",  # a user's own agent needs no model, and this has no search
        api_key=where.model_key,
        base_url=where.model_url,
        tavily_key=where.tavily_key,
        tavily_url=where.tavily_url,
        search=terms.research.search,
        prices=terms.research.prices,
        posts_key=where.posts_key,
        posts_url=where.posts_url,
    )
    budget = DailyBudget(ledger, terms.research.daily_budget)
    pace = partial(_pace, shared, terms.workers) if shared else None
    return Desk(access, budget, ledger.clock, client=client, pages=pages, pace=pace)


async def _pace(postgres: "Postgres", limits: WorkerSettings, seller: Seller) -> None:
    per_minute = {
        "model": limits.model_requests_per_minute,
        "tavily": limits.searches_per_minute,
        "posts": limits.post_searches_per_minute,
    }
    await asyncio.sleep(postgres.take_turn(seller, 60 / per_minute[seller]))
