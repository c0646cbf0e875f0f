"""Whether this run's options make a test something other than what the repository declares."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from pants.backend.python.subsystems.pytest import PyTest
from pants.engine.internals.options_parsing import _Options
from pants.engine.rules import rule
from pants.engine.target import Target
from pants.option.global_options import GlobalOptions
from pants.option.ranked_value import Rank

from gusset.backend import versions
from gusset.backend.options import GussetOptions
from gusset.backend.targets.fields import TestImageField
from gusset.backend.targets.tests import ExtraEnvVarsField
from gusset.backend.targets.workloads import WorkloadRow

ADDOPTS = "PYTEST_ADDOPTS"

_WORD = re.compile(r"""[^\s'"\[\],=]+""")
# They change what pytest prints or how many processes it uses, or stop it at a failure.
_HARMLESS = re.compile(
    r"(?<!\S)(-[vqsxl]+|-r\w+|-n ?\w+|--(verbose|quiet|showlocals|exitfirst|no-header|full-trace)"
    r"|--(tb|durations|color|capture|show-capture|log-cli-level|maxfail|numprocesses) \w+)(?!\S)"
)
_SELECTING = ("-k", "-m", "--deselect")


@dataclass(frozen=True)
class Alteration:
    by: str = ""  # For people.
    partial: bool = False  # pytest was told something else, and may have left cases out.
    only_selects: bool = False  # Then a case that fails would fail in the whole file too.


@dataclass(frozen=True)
class Alterations:
    arguments: tuple[str, ...]  # The words by which pytest's differ from the declared ones.
    declared_variables: str  # The text of the repository's `[test].extra_env_vars`.
    source: bool
    image: str  # The flag that replaces an image, or the base of one.

    def of(self, test: Target, variables: Mapping[str, str]) -> Alteration:
        extra = list(self.arguments)
        declared = " ".join([self.declared_variables, *test[ExtraEnvVarsField].sorted()])
        if (added := variables.get(ADDOPTS)) and f"{ADDOPTS}={added}" not in declared:
            extra += _words(added)
        replaced = "--gusset-source" if self.source else ""
        if test.get(TestImageField).value:
            replaced = replaced or self.image
        if not extra or isinstance(test, WorkloadRow):
            return Alteration(replaced)
        selecting = (word.startswith(_SELECTING) for word in extra if word.startswith("-"))
        only_selects = not replaced and all(selecting)
        return Alteration("other arguments for pytest", partial=True, only_selects=only_selects)


def _words(text: str) -> Counter[str]:
    return Counter(_WORD.findall(_HARMLESS.sub("", " ".join(_WORD.findall(text)))))


@rule
def find_alterations(
    options: _Options, global_options: GlobalOptions, pytest: PyTest, gusset: GussetOptions
) -> Alterations:
    personal = {os.path.abspath(os.path.expanduser(each)) for each in global_options.pantsrc_files}
    files = list(versions.config_files(options.options_bootstrapper, global_options))

    def configured(section: str, name: str, *, personally: bool = False) -> str:
        chosen = (each for each in files if (os.path.abspath(each.path) in personal) == personally)
        return " ".join(
            (each.get_value(section, name) or "").lstrip("+") for each in chosen
        ).strip()

    def departure(name: str, value: str) -> list[str]:
        # Current Pants gives what follows `--` no rank.
        passed = name == "args" and "--" in options.options_bootstrapper.args
        in_a_file = pytest.options.get_rank(name) <= Rank.CONFIG and not passed
        if in_a_file and not configured("pytest", name, personally=True):
            return []
        given, declared = _words(value), _words(configured("pytest", name))
        return [*(given - declared), *(declared - given)]

    arguments = departure("args", " ".join(pytest.args))
    discovery = str(pytest.config_discovery)
    if departure("config", pytest.config or "") or departure("config_discovery", discovery):
        arguments.append("-c")
    return Alterations(
        tuple(arguments),
        configured("test", "extra_env_vars"),
        bool(gusset.source),
        "--gusset-test-image" if gusset.test_image else "--gusset-base" if gusset.base else "",
    )
