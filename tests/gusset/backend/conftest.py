import pytest

from tests.support.repo import Repo
from tests.support.stores import runner_wheels


@pytest.fixture(scope="session")
def shared_repo(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("repo"))
    yield repo
    repo.stop()


@pytest.fixture
def index(serve):
    return serve(*runner_wheels())


@pytest.fixture
def repo(shared_repo, index):
    shared_repo.reset(index)
    return shared_repo
