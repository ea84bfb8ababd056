"""Setting up the research desk."""

from collections.abc import Iterable

from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.budget import DailyBudget
from oddsmith.research.access import Access
from oddsmith.research.desk import Desk


def desk_of(runtime: Runtime, models: Iterable[str] = ()) -> Desk:
    """Raises `InputError` if one of these models cannot be used, before anything is read or spent."""
    where, settings = runtime.environment, runtime.settings.research
    access = Access(
        provider=where.provider or "openai-compatible",  # a user's own agent needs no model, and this has no search
        api_key=where.model_key,
        base_url=where.model_url,
        tavily_key=where.tavily_key,
        tavily_url=where.tavily_url,
        search=settings.search,
        prices=settings.prices,
        posts_key=where.posts_key,
        posts_url=where.posts_url,
    )
    budget = DailyBudget(runtime.ledger, settings.daily_budget)
    desk = Desk(access, budget, runtime.clock, client=runtime.client, pages=runtime.pages)
    for model in models:
        desk.check(model)
    return desk
