"""Fields that several target types share."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import filterfalse
from typing import Any, ClassVar, Optional

from pants.build_graph.address import Address
from pants.engine.fs import GlobMatchErrorBehavior, PathGlobs
from pants.engine.target import (
    AsyncFieldMixin,
    Field,
    InvalidFieldException,
    MultipleSourcesField,
    StringField,
    StringSequenceField,
    Target,
)

from gusset.backend.patterns import is_pattern
from gusset.backend.versions import UnmatchedBuildFileGlobs
from gusset.errors import choices
from gusset.model.platforms import PLATFORMS


def is_gussets(target: Target) -> bool:
    return any(kind.__module__.startswith("gusset.") for kind in type(target).__mro__)


def invalid(alias: str, address: Address, problem: str) -> InvalidFieldException:
    return InvalidFieldException(f"{address}: `{alias}` {problem}")


class Checked(Field):
    """A field whose value, unless it is None, must pass `problems`. List it as the first base."""

    @classmethod
    def problems(cls, value: Any) -> Iterator[str]:
        """Yield what is wrong and its fix, to complete the sentence "ADDRESS: `field` ..."."""
        raise NotImplementedError

    @classmethod
    def compute_value(cls, raw_value: Any, address: Address) -> Any:
        value = super().compute_value(raw_value, address)
        if value is not None and (problem := next(cls.problems(value), None)):
            raise invalid(cls.alias, address, problem)
        return value


class PatternField(Checked, StringField):
    """A string that must match `pattern`. `advice` says how to write it."""

    pattern: ClassVar[str]
    advice: ClassVar[str]

    @classmethod
    def problems(cls, value: str) -> Iterator[str]:
        if not re.fullmatch(cls.pattern, value):
            yield f"is {value!r}. {cls.advice}."


class ListField(StringSequenceField):
    """A list of strings. Pants would accept a dictionary, and take a set in any order."""

    @classmethod
    def compute_value(cls, raw_value: Any, address: Address) -> Optional[tuple[str, ...]]:
        if isinstance(raw_value, Mapping):
            raise invalid(cls.alias, address, "is a dictionary. Give a list of strings.")
        if isinstance(raw_value, (set, frozenset)):
            raw_value = sorted(raw_value, key=str)
        return super().compute_value(raw_value, address)


class ExcludeDataField(Checked, ListField):
    alias = "exclude_data"
    default = ()
    value: tuple[str, ...]
    help = (
        "Data files that are not to travel with the code beside them, as patterns like those of a "
        '.gitignore in the build root: `["*.ckpt", "src/lab/fixtures/"]`. Files that a target in '
        "`dependencies` owns are not affected."
    )

    @classmethod
    def problems(cls, value: tuple[str, ...]) -> Iterator[str]:
        for pattern in filterfalse(is_pattern, value):
            yield f"has {pattern!r}. Close its brackets, or escape them."


class DataField(Field):
    """A dictionary of plain data, kept as JSON since a field's value must be hashable."""

    default = None
    value: str

    @classmethod
    def compute_value(cls, raw_value: Optional[dict[str, Any]], address: Address) -> str:
        try:
            if raw_value is not None and not isinstance(raw_value, Mapping):
                raise TypeError(f"it is {raw_value!r}")
            return json.dumps(raw_value or {}, default=dict)
        except (TypeError, ValueError) as error:
            raise invalid(
                cls.alias, address, f"must be a dictionary of plain data: {error}."
            ) from None

    @property
    def data(self) -> dict[str, Any]:
        return dict(json.loads(self.value))


class OptionalSourcesField(MultipleSourcesField):
    """Files that may be missing. Gusset reports that itself, with the command that makes them."""

    def path_globs(self, unmatched_build_file_globs: UnmatchedBuildFileGlobs) -> PathGlobs:  # type: ignore[misc]
        return super().path_globs(UnmatchedBuildFileGlobs(GlobMatchErrorBehavior.ignore))


class LockSourcesField(OptionalSourcesField):
    """A target owns the files of its lock, so that `--changed-since` follows an edit to them."""

    alias = "_lock"

    @classmethod
    def compute_value(cls, raw_value: Optional[Iterable[str]], address: Address) -> tuple[str, ...]:
        return (f"locks/{address.target_name}/**",)


class PlatformsField(ListField):
    alias = "platforms"
    default: ClassVar[Any] = ("linux/amd64",)
    help = "The platforms to lock for: `linux/amd64`, `linux/arm64` or both."

    @classmethod
    def compute_value(cls, raw_value: Any, address: Address) -> Optional[tuple[str, ...]]:
        value = super().compute_value(raw_value, address)
        if value == ():
            raise invalid(cls.alias, address, f"is empty. {choices('', PLATFORMS)}")
        if unknown := set(value or ()) - set(PLATFORMS):
            name = min(unknown)
            raise invalid(cls.alias, address, f"has {name!r}. {choices(name, PLATFORMS)}")
        return value and tuple(sorted(set(value)))


class ReferenceField(StringField, AsyncFieldMixin):
    """The address of another target, relative to this one's."""

    required = True
    value: str


class StackField(ReferenceField):
    alias = "stack"
    help = "The address of the `accelerator_stack` that supplies Python and third-party packages."


class TestImageField(StringField):
    alias = "image"
    help = (
        "The image to run in: the address of an `accelerator_image`, or an outside reference that "
        "starts with its registry's host, such as `nvcr.io/nvidia/jax:25.10-py3`. It must have "
        "`python3`. `--gusset-test-image` replaces it for one run."
    )
