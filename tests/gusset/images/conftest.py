import os
from dataclasses import replace

import pytest

from gusset.model.machine import container_variables
from gusset.store.progress import Progress
from tests.support.registries import Proxy, Registry
from tests.support.stores import context_for


@pytest.fixture
def start_registry(tmp_path):
    started = []

    def start(**options):
        started.append(Registry(tmp_path / f"registry{len(started)}", **options))
        return started[-1]

    yield start
    for each in started:
        each.stop()


@pytest.fixture
def registry(start_registry):
    return start_registry()


@pytest.fixture
def proxy(registry):
    server = Proxy(registry)
    yield server
    server.stop()


@pytest.fixture
def said():
    return []


@pytest.fixture
def client(store, said, tmp_path):
    """Makes a context that sees none of this machine's logins, and whose progress is in `said`."""

    def make(variables=(), store=store, **options):
        variables = {"HOME": str(tmp_path), "XDG_CONFIG_HOME": "", **dict(variables)}
        options["container_variables"] = container_variables(variables)
        variables.setdefault("PATH", os.environ["PATH"])
        return replace(
            context_for(store, variables=variables, **options), progress=Progress(said.append)
        )

    return make
