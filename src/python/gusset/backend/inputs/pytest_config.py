"""pytest's configuration files, and what they say."""

import argparse
import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pants.backend.python.subsystems.pytest import PyTest
from pants.core.util_rules.config_files import ConfigFilesRequest
from pants.engine.fs import Digest, PathGlobs
from pants.engine.process import ProcessCacheScope
from pants.engine.rules import rule

from gusset.backend import engine, processes
from gusset.backend.versions import Get
from gusset.errors import GussetError
from gusset.inference.paths import ancestors
from gusset.model.tests.collection import SETTINGS_FILES, Collection, CollectionRequest

# Without other settings, a setup.py decides pytest's root directory. pytest-cov reads the last.
NAMES = (*SETTINGS_FILES, "setup.py", ".coveragerc")


@dataclass(frozen=True)
class PytestConfigRequest:
    directory: str


@dataclass(frozen=True)
class PytestConfig:
    digest: Digest
    collection: Collection
    problem: str = ""  # Why it could not be read. pytest says so too.


def with_arguments(collection: Collection, arguments: Sequence[str]) -> Collection:
    try:
        return collection.with_arguments(arguments)
    except argparse.ArgumentError:  # pytest will say what is wrong with them.
        return collection


async def pytest_config_for(directory: str) -> PytestConfig:
    return await Get(PytestConfig, PytestConfigRequest(directory))


async def collection_for(directory: str) -> Collection:
    """Say which files pytest collects, by the settings that it would choose for a directory."""
    found = (await pytest_config_for(directory)).collection
    globs = (os.path.join(glob.escape(found.root), each) for each in found.testpaths)
    within = [each for each in globs if not each.startswith(("..", "/"))]
    (there,) = await engine.matching_paths([PathGlobs(within)])
    # pytest searches everywhere if none of them exists.
    return found if there.files or there.dirs else replace(found, testpaths=())


@rule
async def find_pytest_config(request: PytestConfigRequest, pytest: PyTest) -> PytestConfig:
    """Find pytest's settings in every directory above a test, in more files than Pants knows."""
    above = ancestors(os.path.join(request.directory, "test.py"))
    candidates = [os.path.join(directory, name) for directory in above for name in NAMES]
    digest = await engine.config_files(
        ConfigFilesRequest(
            specified=pytest.config,
            specified_option_name="[pytest].config",
            discovery=pytest.config_discovery,
            check_existence=map(glob.escape, candidates),
        )
    )
    found = (await engine.snapshot(digest)).files
    tried = (path for path in candidates if os.path.basename(path) in SETTINGS_FILES)
    paths = found if pytest.config else tuple(path for path in tried if path in found)
    if paths and not pytest.config:
        kept = (path for path in found if not path.endswith("setup.py"))
        digest = await engine.subset(digest, map(glob.escape, kept))
    collection = Collection()
    try:
        if paths:
            collection = await processes.run(
                CollectionRequest(paths),
                "Read pytest's settings",
                inputs=digest,
                cache_scope=ProcessCacheScope.SUCCESSFUL,
            )
    except GussetError as error:
        return PytestConfig(digest, collection, str(error))
    return PytestConfig(digest, with_arguments(collection, pytest.args))
