import pytest

from oddsmith.cli.options import Common, variables_with
from oddsmith.engine.scan import sweep


@pytest.fixture
def runtime(stage):
    variables_with.cache_clear()
    with Common().runtime() as runtime:
        yield runtime


@pytest.fixture
def swept(runtime):
    """Sweeps the stage through the real adapters, and gives the catalogs."""
    return lambda: runtime.run(sweep(runtime, ["kalshi", "polymarket"]))
