"""`accelerator_stack`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime, timezone
from typing import ClassVar, Optional

from pants.build_graph.address import Address
from pants.engine.target import (
    COMMON_TARGET_FIELDS,
    DictStringToStringField,
    DictStringToStringSequenceField,
    StringField,
    StringSequenceField,
    Target,
)
from pants.util.strutil import help_text

from gusset.backend.targets.builds import BuildsField
from gusset.backend.targets.fields import LockSourcesField, PlatformsField, invalid
from gusset.errors import choices
from gusset.platforms import ACCELERATORS
from gusset.stacks.checks import RULES


class AcceleratorField(StringField):
    alias = "accelerator"
    help = (
        f"What the stack's packages are built for: {', '.join(f'`{n}`' for n in ACCELERATORS)}. "
        "Required unless the stack extends another."
    )

    @classmethod
    def compute_value(cls, raw_value: Optional[str], address: Address) -> Optional[str]:
        value = super().compute_value(raw_value, address)
        if value is not None and value not in ACCELERATORS:
            problem = f"is {value!r}, which is not an accelerator. {choices(value, ACCELERATORS)}"
            raise invalid(cls.alias, address, problem)
        return value


class _VersionField(StringField):
    pattern: ClassVar[str]
    expected: ClassVar[str]

    @classmethod
    def compute_value(cls, raw_value: Optional[str], address: Address) -> Optional[str]:
        value = super().compute_value(raw_value, address)
        if value is not None and not re.fullmatch(cls.pattern, value):
            raise invalid(cls.alias, address, f"is {value!r}. It must be {cls.expected}.")
        return value


class PythonField(_VersionField):
    alias = "python"
    pattern = r"3\.(9|[1-9]\d)(\.\d+)?"
    expected = 'a version from 3.9 on, such as "3.12" or "3.12.11"'
    help = "The version of CPython, by default 3.12. The lock pins a build of it from conda-forge."


class GlibcField(_VersionField):
    alias = "glibc"
    pattern = r"2\.(17|28|3[1-9]|40)"
    expected = '"2.17", "2.28", or from "2.31" to "2.40"'
    help = help_text(
        """
        The oldest glibc that the stack must run on, which decides the manylinux wheels that it may
        use. The default, 2.34, suits RHEL 9, Ubuntu 22.04 and Debian 12. libtpu needs 2.31.
        """
    )


class StackPlatformsField(PlatformsField):
    default = None
    help = "The platforms to lock for: `linux/amd64` (the default), `linux/arm64` or both."


class RequirementsField(StringSequenceField):
    alias = "requirements"
    help = 'Requirements as pip takes them, such as `["jax[cuda13]", "flax>=0.12"]`.'


class RequirementFilesField(StringSequenceField):
    alias = "requirement_files"
    help = help_text(
        """
        Files to take more requirements from, relative to the BUILD file: `requirements.in` or
        `requirements.txt`, with their `-r` and `-c` includes, and `pyproject.toml`. Add extras or
        dependency groups as `pyproject.toml[train,dev]`.
        """
    )


class PinsFromField(StringField):
    alias = "pins_from"
    help = "The output of pip-compile or pip freeze, whose versions the first lock starts from."


class ExtendsField(StringField):
    alias = "extends"
    help = help_text(
        """
        The address of a stack whose fields this one inherits and whose pins it keeps, so that
        their images share layers. Name a package in `overrides` to depart from the parent's pin.
        """
    )


class OverridesField(StringSequenceField):
    alias = "overrides"
    help = help_text(
        """
        Requirements that replace every other on the same package. `"numpy>=2"` lifts an upstream
        `numpy<2`, and a bare name lifts all constraints.
        """
    )


class ExcludesField(StringSequenceField):
    alias = "excludes"
    help = "Packages to leave out, whatever requires them, with all that only they need."


class SubstitutesField(DictStringToStringField):
    alias = "substitutes"
    help = help_text(
        """
        Packages to have in the place of others, such as `{"tensorflow": "tensorflow-cpu"}`. The
        substitute takes the version that the original would have had, unless you give one.
        """
    )


class PackageIndexesField(DictStringToStringField):
    alias = "package_indexes"
    help = help_text(
        """
        Packages to take from an index named in `[gusset].indexes`, such as
        `{"torch": "pytorch-cu126"}`. No other package comes from that index.
        """
    )


class ExcludeNewerField(StringField):
    alias = "exclude_newer"
    help = "Ignore files uploaded after this date (its end, in UTC) or ISO 8601 time."

    @classmethod
    def compute_value(cls, raw_value: Optional[str], address: Address) -> Optional[str]:
        value = super().compute_value(raw_value, address)
        if value is None:
            return None
        try:
            text = f"{value}T23:59:59" if len(value) == 10 else value.replace("Z", "+00:00")
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise invalid(
                cls.alias, address, f'is {value!r}. Write it like "2026-01-31".'
            ) from None
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).isoformat()


class WaiveField(StringSequenceField):
    alias = "waive"
    help = f"Checks of the lock to turn off, from: {', '.join(f'`{name}`' for name in RULES)}."

    @classmethod
    def compute_value(
        cls, raw_value: Optional[Iterable[str]], address: Address
    ) -> Optional[tuple[str, ...]]:
        value = super().compute_value(raw_value, address)
        for name in set(value or ()) - set(RULES):
            raise invalid(cls.alias, address, f"has {name!r}. {choices(name, RULES)}")
        return value


class GitSourcesField(StringSequenceField):
    alias = "git_sources"
    help = "`git_source` targets to build, each in the place of the index's package of its name."


class LocalSourcesField(StringSequenceField):
    alias = "local_sources"
    help = "`local_source` targets to build, each in the place of the index's package of its name."


class OmitFilesField(DictStringToStringSequenceField):
    alias = "omit_files"
    help = help_text(
        """
        Files not to install, as globs by package: `{"sloppy": ["tests/*"]}`. It is for stray files
        that clash with another package's.
        """
    )


class AcceleratorStack(Target):
    alias = "accelerator_stack"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        *(AcceleratorField, PythonField, StackPlatformsField, GlibcField, ExtendsField),
        *(RequirementsField, RequirementFilesField, PinsFromField, ExcludeNewerField),
        *(OverridesField, ExcludesField, SubstitutesField, PackageIndexesField, WaiveField),
        *(GitSourcesField, LocalSourcesField, BuildsField, OmitFilesField, LockSourcesField),
    )
    help = help_text(
        """
        A Python interpreter and a set of packages for one accelerator, pinned by hash.

        Code says what it imports, and a stack says which build of it. The target's name is the
        name for `--resolve`: `./pants generate-lockfiles --resolve=NAME` writes its lock to
        `locks/NAME/` beside the BUILD file, and `./pants export --resolve=NAME` makes a virtualenv.
        """
    )
