"""What is handed in to the engine. Paper and sandbox runs differ only in the clock and the transport given here.

Each part is built on first use, so a command pays only for what it touches.
"""

from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import platformdirs

from oddsmith.clock import Clock
from oddsmith.config.environment import Environment
from oddsmith.config.home import Home
from oddsmith.config.playbooks import ANALYST, Playbook, load_playbook
from oddsmith.config.settings import Settings

if TYPE_CHECKING:
    import httpx2

    from oddsmith.catalog.store import Catalogs
    from oddsmith.catalog.tape import Tape
    from oddsmith.domain.orders import Intent
    from oddsmith.engine.accounts import Account
    from oddsmith.engine.mirror import Mirror
    from oddsmith.ledger.documents import Documents, Files
    from oddsmith.ledger.postgres import Postgres
    from oddsmith.ledger.store import Ledger
    from oddsmith.venues.hub import Venues
    from oddsmith.venues.transport import Service

T = TypeVar("T")

_GUARDING_MONEY = ("account-", "fund-")  # locks that, once lost, are not quietly taken again


@dataclass
class Runtime:
    home: Home
    settings: Settings
    environment: Environment
    clock: Clock = field(default_factory=Clock)
    transport: "httpx2.AsyncBaseTransport | None" = None  # None is the network
    model_for: Callable[[str, str | None], str] | None = None  # by playbook and the model that it wants
    progress: Callable[[str], None] = lambda _: None
    confirm: "Callable[[str, Sequence[Intent]], bool] | None" = None  # asked before each live order or basket
    _playbooks: dict[str, Playbook] = field(default_factory=dict)
    _open: AsyncExitStack = field(default_factory=AsyncExitStack)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Do the work on the clock's event loop, then close the connections that belong to that loop."""

        async def closing() -> T:
            try:
                return await work
            finally:
                await self.disconnect()

        return self.clock.run(closing())

    async def disconnect(self) -> None:
        for name in ("client", "pages", "jupiter", "venues", "accounts", "mirrors"):
            self.__dict__.pop(name, None)
        await self._open.aclose()

    def playbook(self, name: str) -> Playbook:
        if name not in self._playbooks:
            where = self.environment
            if self.postgres:
                self.files(self.home.experiments).fetch_folder(name)
            folders = (self.home.playbooks, self.home.experiments)
            playbook = load_playbook(name, folders, where.decision_prompt if name == ANALYST else None)
            model, cheaper = playbook.spec.model, playbook.spec.catalog_model or where.catalog_model
            self._playbooks[name] = playbook.with_models(self.model(name, model), cheaper and self.model(name, cheaper))
        return self._playbooks[name]

    def model(self, playbook: str, wanted: str | None) -> str | None:
        """None while no provider is set."""
        default = self.environment.model
        return self.model_for(playbook, wanted) if self.model_for else default and (wanted or default)

    def lock(self, name: str, *, wait: bool = True) -> AbstractAsyncContextManager[object]:
        """A lock that holds across processes and dies with its holder. A busy one raises `filelock.Timeout`."""
        if self.postgres:
            return self.postgres.session.lock(name, wait=wait, retake=not name.startswith(_GUARDING_MONEY))
        from filelock import AsyncFileLock

        path = self.home.locks / f"{name.replace('/', '.')}.lock"
        return AsyncFileLock(path, blocking=wait, run_in_executor=False)

    @property
    def machine_state(self) -> Path:
        """What every home of this user shares. A simulated world shares nothing."""
        return self.home.state if self.transport else platformdirs.user_state_path("oddsmith")

    def files(self, folder: Path) -> "Files":
        """A folder of the state that goes where the ledger goes."""
        from oddsmith.ledger.documents import Files

        return Files(folder, self.postgres)

    @cached_property
    def postgres(self) -> "Postgres | None":
        """None while the ledger is the SQLite file."""
        if not (self.environment.database_url or self.home.pairing.exists()):
            return None
        from oddsmith.engine.moving import paired_database

        return paired_database(self.home, self.environment.database_url)

    @cached_property
    def ledger(self) -> "Ledger":
        from oddsmith.ledger.database import Database
        from oddsmith.ledger.store import Ledger

        return Ledger(self.postgres or Database(self.home.ledger, durable=not self.home.simulated), self.clock)

    @cached_property
    def documents(self) -> "Documents":
        from oddsmith.ledger.documents import Documents

        return Documents(self.home.state / "documents", self.postgres)

    @cached_property
    def catalogs(self) -> "Catalogs":
        from oddsmith.catalog.store import Catalogs

        return Catalogs(self.home.state / "catalog")

    @cached_property
    def tape(self) -> "Tape":
        from oddsmith.catalog.tape import Tape

        chosen = self.settings.tape
        return Tape(self.home.state / "tape", self.clock, chosen.keep_days, chosen.most_megabytes)

    @cached_property
    def client(self) -> "httpx2.AsyncClient":
        from oddsmith.venues.clients import new_client

        return self._closed_later(new_client(self.transport))

    @cached_property
    def pages(self) -> "httpx2.AsyncClient":
        """For addresses that a model chose, which must be public ones."""
        from oddsmith.research.pages import public_client

        return self.client if self.transport else self._closed_later(public_client(self.environment.sandbox_url))

    @cached_property
    def jupiter(self) -> "Service":
        from oddsmith.venues.jupiter.reader import service

        where, per_minute = self.environment, self.settings.jupiter.requests_per_minute
        return service(where.jupiter_url, where.jupiter_key, per_minute, self.client, self.clock)

    @cached_property
    def venues(self) -> "Venues":
        from oddsmith.venues.hub import Venues
        from oddsmith.venues.jupiter.reader import JupiterReader
        from oddsmith.venues.kalshi.reader import KalshiReader
        from oddsmith.venues.polymarket.reader import PolymarketReader
        from oddsmith.venues.polymarket_us.reader import PolymarketUsReader

        where = self.environment
        kalshi = KalshiReader(where.kalshi_url, self.client, self.clock)
        polymarket = PolymarketReader(where.gamma_url, where.clob_url, where.data_url, self.client, self.clock)
        fee_rate = self.settings.polymarket_us.fee_rate
        us = PolymarketUsReader(where.us_gateway_url, self.client, self.clock, fee_rate=fee_rate)
        chosen = self.settings.jupiter
        jupiter = JupiterReader(self.jupiter, fee_rate=chosen.fee_rate, catalog_pages=chosen.catalog_pages)
        return Venues((kalshi, polymarket, us, jupiter), self.clock, self.tape.saw)

    @cached_property
    def accounts(self) -> "dict[str, Account]":
        """By fund, as `accounts.connect` adds them. No key is read until then."""
        return {}

    @cached_property
    def mirrors(self) -> "dict[str, Mirror]":
        """By fund. Each lasts one cycle."""
        return {}

    def close(self) -> None:
        if "ledger" in self.__dict__:
            self.ledger.database.close()
        elif postgres := self.__dict__.get("postgres"):
            postgres.close()
        if "catalogs" in self.__dict__:
            self.catalogs.close()
        if "tape" in self.__dict__:
            self.tape.close()

    def _closed_later(self, client: "httpx2.AsyncClient") -> "httpx2.AsyncClient":
        self._open.push_async_callback(client.aclose)
        return client
