import pytest

from gusset.model import sandboxes
from tests.support.repo import Repo
from tests.support.stores import lend_debian, runner_wheels


@pytest.fixture(scope="session")
def shared_repo(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("repo"))
    lend_debian(repo.store, sandboxes.lockable())
    yield repo
    repo.stop()


@pytest.fixture
def index(serve):
    return serve(*runner_wheels())


@pytest.fixture
def repo(shared_repo, index):
    shared_repo.reset(index)
    return shared_repo
