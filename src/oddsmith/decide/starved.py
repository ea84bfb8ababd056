"""Limits under which a fund could place no order."""

from collections.abc import Mapping
from decimal import Decimal

from oddsmith.decide.rules import Limits
from oddsmith.domain.money import CENT, dollars


def starved(limits: Limits, equity: Decimal, budgets: Mapping[str, Decimal], order: Decimal) -> list[str]:
    """Each limit that is too small for an order of this cost. `budgets` are the playbooks' shares of equity."""
    shares = {f"limits.{name}": getattr(limits, name) for name in ("kelly_fraction", "market", "risk_group", "hourly")}
    if budgets:
        shares[f"the budget of {max(budgets, key=budgets.__getitem__)}, its largest playbook,"] = max(budgets.values())
    sizes = {name: share * equity for name, share in shares.items()}
    sizes |= {f"limits.{name}": getattr(limits, name) for name in ("order_dollars", "exposure_dollars")}
    found = [f"{name} allows {dollars(size)}" for name, size in sizes.items() if size is not None and size < order]
    if limits.max_spread < CENT / 100:
        found.append("limits.max_spread is under every tick")
    if not limits.adverse_move:
        found.append("limits.adverse_move makes every forecast stale at once")
    return found
