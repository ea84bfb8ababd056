"""What an operator does to a fund. None of it reaches a venue."""

from oddsmith.config.files import checked_name
from oddsmith.config.settings import FundSettings
from oddsmith.engine.funds import choose, describe, eras_of, fund_records, open_records, opening, stored_records
from oddsmith.engine.rewinds import Watermarks
from oddsmith.engine.runtime import Runtime
from oddsmith.errors import InputError, SafetyError
from oddsmith.ledger.entries import Enlisted, FundRetired, Halted, Replaced, Resumed


def create_fund(runtime: Runtime, name: str, settings: FundSettings) -> str:
    for playbook in settings.playbooks:
        runtime.playbook(playbook)
    with runtime.ledger.write() as writing:
        records = stored_records(writing)
        eras = eras_of(records, checked_name("fund", name))
        if eras and not records[eras[-1]].retired_at:
            raise InputError(f"the fund {name} exists; `oddsmith fund retire {name}` ends its era first")
        key = f"{name}/{len(eras) + 1}" if eras else name
        writing.append(opening(key, settings, configured=name in runtime.settings.funds))
    return key


def retire_fund(runtime: Runtime, name: str) -> None:
    """It buys no more. What it holds is still marked, and settles."""
    with runtime.ledger.write() as writing:
        [(key, record)] = open_records(runtime, writing, name).items()
        if record.retired_at:
            raise InputError(f"the fund {name} is already retired")
        if record.opened.account and record.portfolio.orders:
            raise SafetyError(
                f"the fund {name} has orders open; `oddsmith halt` and a monitor pass end any that rest, "
                "and `oddsmith status` names any in doubt"
            )
        writing.append(FundRetired(key))


def enlist(runtime: Runtime, key: str, playbook: str) -> None:
    """Have a fund run one more playbook."""
    runtime.playbook(playbook)
    with runtime.ledger.write() as writing:
        [record] = open_records(runtime, writing, key).values()
        if not describe(runtime, record).playbook(playbook):
            writing.append(
                Enlisted(key, playbook), *[Replaced(key, playbook, playbook)] * (playbook in record.replaced)
            )


def halt(runtime: Runtime, name: str | None, reason: str) -> None:
    """Needs no fund lock: every order checks for a halt in the transaction that records its intent."""
    with runtime.ledger.write() as writing:
        funds = open_records(runtime, writing, name)
        writing.append(*(Halted(key, reason) for key, record in funds.items() if not record.portfolio.halted))
    for key, record in funds.items():
        if record.mode == "live":
            Watermarks(runtime, key, live=True).check()


def resume(runtime: Runtime, name: str | None) -> None:
    with runtime.ledger.write() as writing:
        portfolios = {key: record.portfolio for key, record in choose(fund_records(runtime, writing), name).items()}
        writing.append(
            *(Resumed(key) for key, each in portfolios.items() if each.halted or any(each.losing_runs.values()))
        )
