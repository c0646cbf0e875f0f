"""Fields that several target types share."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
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
)
from pants.option.global_options import UnmatchedBuildFileGlobs

from gusset.errors import choices
from gusset.platforms import PLATFORMS


def invalid(alias: str, address: Address, problem: str) -> InvalidFieldException:
    return InvalidFieldException(f"{address}: `{alias}` {problem}")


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
    """Gusset reports a missing lock or baseline itself, with the command that makes it."""

    def path_globs(self, unmatched_build_file_globs: UnmatchedBuildFileGlobs) -> PathGlobs:  # type: ignore[misc]
        return super().path_globs(UnmatchedBuildFileGlobs(GlobMatchErrorBehavior.ignore))


class LockSourcesField(OptionalSourcesField):
    """A target owns the files of its lock, so that `--changed-since` follows an edit to them."""

    alias = "_lock"

    @classmethod
    def compute_value(cls, raw_value: Optional[Iterable[str]], address: Address) -> tuple[str, ...]:
        return (f"locks/{address.target_name}/**",)


class PlatformsField(StringSequenceField):
    alias = "platforms"
    default: ClassVar[Any] = ("linux/amd64",)
    help = "The platforms to lock for: `linux/amd64`, `linux/arm64` or both."

    @classmethod
    def compute_value(
        cls, raw_value: Optional[Iterable[str]], address: Address
    ) -> Optional[tuple[str, ...]]:
        value = super().compute_value(raw_value, address)
        if value == ():
            raise invalid(cls.alias, address, f"is empty. {choices('', PLATFORMS)}")
        for name in set(value or ()) - set(PLATFORMS):
            raise invalid(cls.alias, address, f"has {name!r}. {choices(name, PLATFORMS)}")
        return value and tuple(sorted(set(value)))


class ReferenceField(StringField, AsyncFieldMixin):
    """The address of another target, which thereby becomes a dependency."""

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
