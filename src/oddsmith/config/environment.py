"""Settings that come from the environment or an env file: the model, its keys, and where the venues are."""

import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import cast, get_args
from urllib.parse import urlsplit

from dotenv.parser import parse_stream

from oddsmith.config.files import own_path, read_text, slip_in
from oddsmith.errors import InputError, keep_secret
from oddsmith.research.access import Provider

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_DATABASE_URL = re.compile(r"(?i:postgres(?:ql)?(?:\+\w+)?)://((?:[^@/?]*@)?[^@]*)")
SIMULATED = "ODDSMITH_SIMULATED"  # set by the env file that points at a served sandbox
KEY_VARIABLES = {
    "kalshi": ("KALSHI_API_KEY_ID", "KALSHI_PRIVATE_KEY"),
    "polymarket-us": ("POLYMARKET_KEY_ID", "POLYMARKET_SECRET_KEY"),
    "jupiter": ("SOLANA_SEED_PHRASE", "SOLANA_RPC_URL"),
}
VENUE_SECRETS = (*(name for names in KEY_VARIABLES.values() for name in names), "JUPITER_API_KEY")
_SECRETS = (
    *VENUE_SECRETS,
    *("LLM_API_KEY", "TAVILY_API_KEY", "TWITTERAPI_KEY"),
    *("ODDSMITH_DATABASE_URL", "ODDSMITH_ALERT_URLS", "ODDSMITH_DASHBOARD_TOKEN"),
)
# The parser takes curly quotes as part of the value, and the \t and \n of "C:\tom\new" as escapes.
_MISREAD = re.compile(r"[\u2018\u201c\u201e]|[A-Za-z]:.*[\0-\x1f]")
# The first is the default.
_OFFICIAL = {
    "KALSHI_API_BASE_URL": (
        "https://external-api.kalshi.com/trade-api/v2",
        "https://api.elections.kalshi.com/trade-api/v2",
        "https://external-api.demo.kalshi.co/trade-api/v2",
        "https://demo-api.kalshi.co/trade-api/v2",
    ),
    "POLYMARKET_GAMMA_API_BASE_URL": ("https://gamma-api.polymarket.com",),
    "POLYMARKET_CLOB_API_BASE_URL": ("https://clob.polymarket.com",),
    "POLYMARKET_DATA_API_BASE_URL": ("https://data-api.polymarket.com/v2",),
    "POLYMARKET_US_GATEWAY_BASE_URL": ("https://gateway.polymarket.us",),
    "POLYMARKET_US_API_BASE_URL": ("https://api.polymarket.us",),
    "JUPITER_API_BASE_URL": ("https://api.jup.ag/prediction/v1",),
    "TAVILY_API_BASE_URL": ("https://api.tavily.com",),
    "TWITTERAPI_BASE_URL": ("https://api.twitterapi.io",),
}


@dataclass(frozen=True)
class Environment:
    kalshi_url: str
    gamma_url: str
    clob_url: str
    data_url: str
    us_gateway_url: str
    us_api_url: str
    jupiter_url: str
    tavily_url: str
    posts_url: str
    sandbox_url: str | None = None  # on loopback, where a served sandbox has its news
    provider: Provider | None = None
    model: str | None = None
    catalog_model: str | None = None
    model_url: str | None = None
    model_key: str = field(default="", repr=False)
    tavily_key: str | None = field(default=None, repr=False)
    posts_key: str | None = field(default=None, repr=False)
    jupiter_key: str | None = field(default=None, repr=False)
    database_url: str | None = field(default=None, repr=False)
    alert_urls: str = field(default="", repr=False)
    dashboard_token: str | None = field(default=None, repr=False)
    decision_prompt: Path | None = None
    memory_scope: str = ""
    assigned_markets: str = ""
    live: bool = False
    keys: Mapping[str, str] = field(default_factory=dict, repr=False)  # of the venues, by variable


def exchange_id(variables: Mapping[str, str]) -> str | None:
    venue = variables.get("EXCHANGE_ID", "").lower() or None
    if venue not in (None, *KEY_VARIABLES):
        raise InputError(f"EXCHANGE_ID must be one of {', '.join(KEY_VARIABLES)}, not {venue!r}")
    return venue


def read_variables(env_file: Path | None) -> dict[str, str]:
    """The process's variables, over those of the file. An empty one counts as unset."""
    variables = {}
    for binding in parse_stream(io.StringIO(read_text(env_file) if env_file else "")):
        named = binding.key is None or (binding.value is not None and re.fullmatch(r"[\w.-]+", binding.key, re.ASCII))
        if binding.error or not named or _MISREAD.match(binding.value or ""):
            blank = len(binding.original.string) - len(binding.original.string.lstrip())
            line = binding.original.line + binding.original.string.count("\n", 0, blank)
            raise InputError(f"{env_file}: line {line} is not NAME=value{slip_in(binding.original.string)}")
        if binding.key and binding.value and binding.value.strip():
            if binding.value.startswith("-----BEGIN") and "-----END" not in binding.value:
                raise InputError(f"{env_file}: {binding.key} runs over several lines, so it needs quotes round it")
            variables[binding.key.upper()] = binding.value.strip()
    return variables | {name: value.strip() for name, value in os.environ.items() if value.strip()}


def load_environment(variables: Mapping[str, str]) -> Environment:
    keep_secret(variables[name] for name in _SECRETS if name in variables)
    proxies = (value for name, value in variables.items() if name.upper().endswith("_PROXY"))
    keep_secret(value.rpartition("@")[0].rpartition("//")[2] for value in proxies)  # their users and passwords
    mode = variables.get("TRADING_MODE", "observe")
    if mode not in ("observe", "live"):
        raise InputError(f"TRADING_MODE must be observe or live, not {mode!r}")
    for name in (
        "LLM_API_KEY",
        "TAVILY_API_KEY",
        "TWITTERAPI_KEY",
        "KALSHI_API_KEY_ID",
        "POLYMARKET_KEY_ID",
        "JUPITER_API_KEY",
    ):
        if not ((key := variables.get(name, "")).isascii() and key.isprintable()):
            raise InputError(f"{name} holds a character that no key has; copy it again, without quotation marks")
    _check_node(variables)
    prompt = variables.get("ODDSMITH_DECISION_PROMPT_PATH")
    url = partial(_official_url, variables=variables)
    return Environment(
        kalshi_url=url("KALSHI_API_BASE_URL"),
        gamma_url=url("POLYMARKET_GAMMA_API_BASE_URL"),
        clob_url=url("POLYMARKET_CLOB_API_BASE_URL"),
        data_url=url("POLYMARKET_DATA_API_BASE_URL"),
        us_gateway_url=url("POLYMARKET_US_GATEWAY_BASE_URL"),
        us_api_url=url("POLYMARKET_US_API_BASE_URL"),
        jupiter_url=url("JUPITER_API_BASE_URL"),
        tavily_url=url("TAVILY_API_BASE_URL"),
        posts_url=url("TWITTERAPI_BASE_URL"),
        sandbox_url=url("TAVILY_API_BASE_URL") if SIMULATED in variables else None,
        provider=_provider(variables),
        model=variables.get("LLM_MODEL"),
        catalog_model=variables.get("LLM_CATALOG_MODEL"),
        model_url=variables.get("LLM_BASE_URL"),
        model_key=variables.get("LLM_API_KEY", ""),
        tavily_key=variables.get("TAVILY_API_KEY"),
        posts_key=variables.get("TWITTERAPI_KEY"),
        jupiter_key=variables.get("JUPITER_API_KEY"),
        database_url=_database_url(variables),
        alert_urls=variables.get("ODDSMITH_ALERT_URLS", ""),
        dashboard_token=variables.get("ODDSMITH_DASHBOARD_TOKEN"),
        decision_prompt=own_path(prompt, "ODDSMITH_DECISION_PROMPT_PATH") if prompt else None,
        memory_scope=variables.get("AGENT_MEMORY_SCOPE", ""),
        assigned_markets=variables.get("ASSIGNED_MARKETS", ""),
        live=mode == "live",
        keys={name: variables[name] for names in KEY_VARIABLES.values() for name in names if name in variables},
    )


def _provider(variables: Mapping[str, str]) -> Provider | None:
    provider = variables.get("LLM_PROVIDER", "").lower()
    if not provider and "LLM_MODEL" not in variables:
        return None
    if provider not in get_args(Provider):
        raise InputError(f"LLM_PROVIDER must be one of {', '.join(get_args(Provider))}, not {provider!r}")
    for name in ("LLM_MODEL", "LLM_BASE_URL" if provider == "openai-compatible" else "LLM_API_KEY"):
        if name not in variables:
            raise InputError(f"LLM_PROVIDER is {provider}, which needs {name} too")
    if "LLM_BASE_URL" in variables and _host(variables["LLM_BASE_URL"]) is None:
        raise InputError("LLM_BASE_URL must be a plain http or https address, such as http://127.0.0.1:8080/v1")
    return cast(Provider, provider)


def _database_url(variables: Mapping[str, str]) -> str | None:
    """A password that holds a bare @ or / would be read as part of the host, and then repeated in errors."""
    if (url := variables.get("ODDSMITH_DATABASE_URL")) is None:
        return None
    if not (found := _DATABASE_URL.fullmatch(url)) or not url.isprintable():
        raise InputError(
            "ODDSMITH_DATABASE_URL must be like postgresql://USER:PASSWORD@HOST:5432/NAME, with any @, / or ? in the "
            "password written as %40, %2F or %3F. For SQLite, leave it unset"
        )
    return f"postgresql://{found[1]}"


def _check_node(variables: Mapping[str, str]) -> None:
    """Providers put a key in the path or the query, so the address is never repeated."""
    if url := variables.get("SOLANA_RPC_URL"):
        host = _host(url.partition("?")[0]) if url.isprintable() and not set(url) & set("# ") else None
        if host not in _LOOPBACK and not (host and url.startswith("https://")):
            raise InputError("SOLANA_RPC_URL must be an https address with no user name, or be on loopback")
        if SIMULATED in variables and host not in _LOOPBACK:
            raise InputError(f"{SIMULATED} is set, but SOLANA_RPC_URL is not the sandbox's; unset one of them")


def _official_url(name: str, variables: Mapping[str, str]) -> str:
    official = _OFFICIAL[name]
    url = variables.get(name, official[0]).rstrip("/")
    if SIMULATED in variables and _host(url) not in _LOOPBACK:
        raise InputError(f"{SIMULATED} is set, but {name} is not the sandbox's; unset one of them")
    if url not in official and _host(url) not in _LOOPBACK:
        raise InputError(f"{name} must be on loopback or be one of: {', '.join(official)}")
    if name.startswith("KALSHI") and not url.endswith("/trade-api/v2"):
        raise InputError(f"{name} must end in /trade-api/v2")
    return url


def _host(url: str) -> str | None:
    """None unless the URL is plain: HTTP, with no credentials, query or fragment."""
    try:
        parts = urlsplit(url)
        plain = parts.scheme in ("http", "https") and parts.port != 0 and not set(url) & set("@?#\\ ")
    except ValueError:
        return None
    return parts.hostname if plain and url.isprintable() else None
