import pytest

from tests.support.servers import FileServer, Index
from tests.support.stores import seeded_store


@pytest.fixture
def serve():
    """Starts indexes, or plain file servers, and stops them after the test."""
    started = []

    def start(*wheels, plain=False, **options):
        started.append(FileServer(**options) if plain else Index(*wheels, **options))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def store(tmp_path):
    return seeded_store(tmp_path / "store")


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("gusset.store.network.http.RETRY_PAUSES", (0, 0, 0))
