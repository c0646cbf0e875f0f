"""pytest's configuration files, and the first-party plugins and warnings that they name."""

import glob
import os
import re
from dataclasses import dataclass, replace

from pants.backend.python.subsystems.pytest import PyTest
from pants.build_graph.address import Address
from pants.core.util_rules.config_files import ConfigFilesRequest
from pants.engine.fs import Digest, PathGlobs
from pants.engine.process import ProcessCacheScope
from pants.engine.rules import rule

from gusset.backend import engine, processes
from gusset.backend.inputs.inference import FirstParty
from gusset.backend.versions import Get
from gusset.files import decode_leniently, decode_text
from gusset.inference import mentions
from gusset.inference.paths import ancestors
from gusset.model.tests.collection import Collection, CollectionRequest

_ONLY_PYTESTS = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
# With what each must hold.
_SHARED = {"pyproject.toml": b"[tool.pytest", "tox.ini": b"[pytest]", "setup.cfg": b"[tool:pytest]"}
NAMES = (*_ONLY_PYTESTS, *_SHARED)

_SECTION = re.compile(r"(?ms)^\[(?:tool[.:])?pytest\b.*?(?=^\[|\Z)")


@dataclass(frozen=True)
class PytestConfigRequest:
    directory: str


@dataclass(frozen=True)
class PytestConfig:
    digest: Digest
    named: tuple[Address, ...]  # First-party modules.


async def pytest_config_for(directory: str) -> PytestConfig:
    return await Get(PytestConfig, PytestConfigRequest(directory))


async def collection_for(directory: str) -> Collection:
    """Read which files pytest collects, from the settings that it would choose for a directory."""
    files = await engine.contents((await pytest_config_for(directory)).digest)
    above = ancestors(os.path.join(directory, "test.py"))
    for path in (os.path.join(each, name) for each in above for name in NAMES):
        if path in files:
            found = await processes.run(
                CollectionRequest(path, decode_text(files[path], path)),
                f"Read {path}",
                cache_scope=ProcessCacheScope.SUCCESSFUL,
            )
            globs = (os.path.join(glob.escape(found.root), each) for each in found.testpaths)
            within = [each for each in globs if not each.startswith(("..", "/"))]
            (there,) = await engine.matching_paths([PathGlobs(within)])
            # pytest searches everywhere if none of them exists.
            return found if there.files or there.dirs else replace(found, testpaths=())
    return Collection()


@rule
async def find_pytest_config(
    request: PytestConfigRequest, pytest: PyTest, ours: FirstParty
) -> PytestConfig:
    """Find pytest's settings in every directory above a test, in more files than Pants knows."""
    origin = os.path.join(request.directory, "test.py")
    above = ancestors(origin)
    digest = await engine.config_files(
        ConfigFilesRequest(
            specified=pytest.config,
            specified_option_name="[pytest].config",
            discovery=pytest.config_discovery,
            check_existence=[os.path.join(each, name) for each in above for name in _ONLY_PYTESTS],
            check_content={os.path.join(d, name): _SHARED[name] for d in above for name in _SHARED},
        )
    )
    texts = map(decode_leniently, (await engine.contents(digest)).values())
    settings = " ".join(
        [*pytest.args, *(part for text in texts for part in _SECTION.findall(text))]
    )
    # A list in TOML has its words in quotes, and a warning's class comes after two colons.
    names = mentions.in_configuration(re.sub(r"""["',]|::""", " ", settings))
    paths = {path for name in names for path in ours.modules.named(name, origin)}
    return PytestConfig(digest, tuple(ours.owners[p] for p in sorted(paths - ours.modules.tests)))
