"""One run of pytest. All of it is in the cache key, so it holds no path of the machine."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Optional

from gusset.errors import GussetError
from gusset.model.codec import Pairs
from gusset.model.findings import Findings
from gusset.model.hardware import Hardware, Need
from gusset.model.requests import Request
from gusset.model.stacks.downloads import Download
from gusset.model.stacks.pins import Environment

EXTRA_OUTPUT = "extra-output"
COVERAGE_DATA = ".gusset/coverage"


@dataclass(frozen=True)
class Coverage:
    config: str
    sources: tuple[str, ...]


@dataclass(frozen=True)
class PytestRun(Request[Findings]):
    handler = "processes.run_tests:run"

    name: str
    environment: Environment
    source_roots: tuple[str, ...]
    arguments: tuple[str, ...]
    variables: Pairs
    need: Need
    hardware: Optional[Hardware]  # None on the CPU.
    timeout: int  # In seconds for each attempt, or 0 for none.
    report: str  # The JUnit file to write.
    secrets: tuple[str, ...] = ()  # Their names.
    retries: int = 0
    coverage: Optional[Coverage] = None
    interactive: bool = False
    files: tuple[str, ...] = ()  # Those of the targets, if they are this repository's.
    # The command line chose among the cases, so it is a mistake if that leaves none.
    must_select: bool = False
    # For a slice: the stack's other scripts, each with its package, to notice a call of one.
    absent_scripts: Pairs = ()
    # For a slice: cache a failure too, so that what it looked for is remembered.
    cache_failure: bool = False
    downloads: tuple[Download, ...] = ()
    shell: bool = False  # With `interactive`: start a shell where pytest would start.

    def is_cacheable(self, result: Findings) -> bool:
        return not result.changed and (self.cache_failure or not result.status)


def secret_values(user: str, names: Iterable[str], environ: Mapping[str, str]) -> dict[str, str]:
    if missing := [name for name in names if not environ.get(name)]:
        raise GussetError(
            f"{user} needs the secret {', '.join(missing)}, which is unset or empty.\n"
            f"Set it where you run ./pants, as in: export {missing[0]}=..."
        )
    return {name: environ[name] for name in names}
