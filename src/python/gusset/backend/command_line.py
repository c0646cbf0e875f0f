"""What the command line names. Pants tells that only to the rules of its own goals."""

from __future__ import annotations

from dataclasses import dataclass

from pants.base.specs import Specs
from pants.engine.rules import _uncacheable_rule
from pants.engine.target import Target

from gusset.backend.targets.tests import InputsField, TestSourceField
from gusset.inference.paths import is_within
from gusset.model.codec import Pairs


@dataclass(frozen=True)
class NamedTests:
    """The files and directories that `./pants test` was given."""

    files: frozenset[str] = frozenset()
    cases: Pairs = ()  # From node ids: each file, with what followed its `::`.
    directories: tuple[str, ...] = ()  # With all that is below them.

    def has_all_of(self, test: Target) -> bool:
        file = test[TestSourceField].file_path
        return file in self.files or any(is_within(file, each) for each in self.directories)

    def cases_of(self, test: Target) -> list[str]:
        """Name the cases that are asked for, or for a hook the directories. With none, all are."""
        if test.get(InputsField).value:
            below = (each for each in self.directories if is_within(each, test.residence_dir))
            return [] if self.has_all_of(test) else list(below)
        if not (self.cases and test.has_field(TestSourceField)):
            return []
        return [case for file, case in self.cases if file == test[TestSourceField].file_path]


@dataclass(frozen=True)
class SelectedPaths:
    globs: tuple[str, ...]
    ignored: tuple[str, ...]


# `pants/specs.py` sets these.
named_in_this_run = [NamedTests()]
specs_of_this_run: list[Specs] = []


@_uncacheable_rule
def find_named_tests() -> NamedTests:
    return named_in_this_run[0]


@_uncacheable_rule
def find_selected_paths() -> SelectedPaths:
    (specs,) = specs_of_this_run
    parts = (specs.includes, specs.ignores)
    return SelectedPaths(*(part.to_specs_paths_path_globs().globs for part in parts))
