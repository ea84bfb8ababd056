import pytest

from tests.accounts.conftest import Owner


@pytest.fixture
def owner(capsys, home, monkeypatch):
    return Owner(capsys, home, monkeypatch, "kalshi")
