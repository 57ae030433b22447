import pytest

from envbuild.core.events import Notice, listening
from envbuild.store.cache import open_cache
from tests.support.images import tiny_image
from tests.support.registry import running_registry


@pytest.fixture
def cache(tmp_path):
    with open_cache(tmp_path / "cache") as opened:
        yield opened


@pytest.fixture
def image(tmp_path):
    return tiny_image(tmp_path)


@pytest.fixture
def registry(tmp_path):
    with running_registry(tmp_path / "registry") as running:
        yield running


@pytest.fixture
def use(monkeypatch):
    """Set variables for the rest of the test."""

    def setting(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return setting


@pytest.fixture
def notices():
    texts = []
    with listening(lambda event: isinstance(event, Notice) and texts.append(event.text)):
        yield texts
