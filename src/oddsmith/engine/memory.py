"""Where each agent's memory is kept: one file for each account, model profile and AGENT_MEMORY_SCOPE."""

import hashlib

import msgspec

from oddsmith.config.playbooks import Playbook
from oddsmith.engine.funds import Fund
from oddsmith.engine.runtime import Runtime
from oddsmith.ledger.documents import Files
from oddsmith.ledger.views import FUNDS
from oddsmith.research.memory import Memory, Scope

_MOST_BYTES = 2**17  # twice what its bounds allow


def recall(runtime: Runtime, fund: Fund, playbook: Playbook) -> tuple[Memory, str]:
    """Its memory, or an empty one and why the file was set aside."""
    with runtime.ledger.read() as reading:
        binding = reading.get(FUNDS, fund.id).binding
    account = f"{fund.id} {binding.venue} {binding.host}" if binding else f"{fund.id} paper"
    models = (runtime.environment.provider, playbook.spec.model) if playbook.spec.model else ()
    scope = Scope(account, " ".join(filter(None, (playbook.name, *models))), runtime.environment.memory_scope)
    path = _files(runtime).fetch(_name(scope))
    try:
        with path.open("rb") as file:
            memory = msgspec.json.decode(file.read(_MOST_BYTES), type=Memory)
        if memory.scope == scope:
            return memory, ""
        problem = "belongs to another account or model"
    except FileNotFoundError:
        return Memory(scope), ""
    except (ValueError, RecursionError, OSError):
        problem = "is damaged"
    aside = path.replace(path.with_suffix(f".{runtime.clock.now():%Y%m%dT%H%M%S}.quarantined"))
    return Memory(scope), f"its memory {problem}, and was set aside as memory/{aside.name}"


def commit(runtime: Runtime, memory: Memory) -> None:
    _files(runtime).put(_name(memory.scope), msgspec.json.format(msgspec.json.encode(memory)))


def _files(runtime: Runtime) -> Files:
    return runtime.files(runtime.home.state / "memory")


def _name(scope: Scope) -> str:
    return f"{hashlib.sha256(msgspec.json.encode(scope)).hexdigest()[:16]}.json"
