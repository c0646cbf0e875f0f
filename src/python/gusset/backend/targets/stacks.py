"""`accelerator_stack`."""

from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any, Optional

from pants.build_graph.address import Address
from pants.engine.target import (
    COMMON_TARGET_FIELDS,
    DictStringToStringField,
    DictStringToStringSequenceField,
    StringField,
    Target,
)
from pants.util.strutil import help_text

from gusset.backend.targets.builds import BuildsField
from gusset.backend.targets.fields import (
    Checked,
    ListField,
    LockSourcesField,
    PatternField,
    invalid,
)
from gusset.errors import choices
from gusset.model.platforms import MACOS, PLATFORMS
from gusset.model.stacks.lock_rules import COMMON_RULES
from gusset.model.toolchains import ARCHITECTURE
from gusset.vendors.registry import ACCELERATORS, DEVICE_VENDORS

RULES = sorted(set(COMMON_RULES).union(*(vendor.lock_rules() for vendor in DEVICE_VENDORS)))


class AcceleratorField(Checked, StringField):
    alias = "accelerator"
    help = (
        f"What the stack's packages are built for: {', '.join(f'`{n}`' for n in ACCELERATORS)}. "
        "Required unless the stack extends another."
    )

    @classmethod
    def problems(cls, value: str) -> Iterator[str]:
        if value not in ACCELERATORS:
            yield f"is {value!r}, which is not an accelerator. {choices(value, ACCELERATORS)}"


class PythonField(PatternField):
    alias = "python"
    pattern = r"3\.(9|[1-9]\d)(\.\d+)?"
    advice = 'It must be a version from 3.9 on, such as "3.12" or "3.12.11"'
    help = "The version of CPython, by default 3.12. The lock pins a build of it from conda-forge."


class GlibcField(PatternField):
    alias = "glibc"
    pattern = r"2\.(17|28|3[1-9]|40)"
    advice = 'It must be "2.17", "2.28", or from "2.31" to "2.40"'
    help = (
        "The oldest glibc that the stack must run on, which decides the manylinux wheels that it "
        "may use. The default, 2.34, suits RHEL 9, Ubuntu 22.04 and Debian 12. libtpu needs 2.31."
    )


class StackPlatformsField(ListField):
    alias = "platforms"
    help = (
        "The platforms to lock for: `linux/amd64` (the default), `linux/arm64` or both. A CPU "
        "stack may add `macos/arm64`, for which `./pants export` then writes a pylock.toml."
    )

    @classmethod
    def compute_value(cls, raw_value: Any, address: Address) -> Optional[tuple[str, ...]]:
        value = super().compute_value(raw_value, address)
        if unknown := set(value or ()) - {*PLATFORMS, MACOS.name}:
            name = min(unknown)
            fix = f"{choices(name, PLATFORMS)} A CPU stack may add {MACOS.name}."
            raise invalid(cls.alias, address, f"has {name!r}. {fix}")
        if value is not None and PLATFORMS.keys().isdisjoint(value):
            raise invalid(cls.alias, address, f"needs {' or '.join(PLATFORMS)}, where Gusset runs.")
        return value and tuple(sorted(set(value)))


class RequirementsField(ListField):
    alias = "requirements"
    help = (
        'Requirements as pip takes them, such as `["jax[cuda13]", "flax>=0.12"]`. A wheel may be '
        "named by its address, as `NAME @ https://HOST/PATH.whl`."
    )


class TestRequirementsField(ListField):
    alias = "test_requirements"
    help = (
        'More requirements for tests, runs and exports, such as `["hypothesis"]`. Images and PEX '
        "files get neither these nor anything that only they need. pytest is always one of them."
    )


class RequirementFilesField(ListField):
    alias = "requirement_files"
    help = (
        "Files to take more requirements from, relative to the BUILD file: `requirements.in` or "
        "`requirements.txt`, with their `-r` and `-c` includes, and `pyproject.toml`. Add extras "
        "or dependency groups as `pyproject.toml[train,dev]`. In a stack with `projects`, uv reads "
        "the first two kinds, which may then name indexes, git repositories and `-e` projects."
    )


class ProjectsField(ListField):
    alias = "projects"
    help = help_text(
        """
        The addresses of the `python_project` targets whose requirements the stack has.

        uv reads their files with its own settings, sources and indexes, and the lock is stale
        once those change. If they have a uv.lock, the stack takes its versions. Only a build
        backend is asked what setup.py or dynamic metadata requires. Poetry's tables count too.
        """
    )


class ExtrasField(ListField):
    alias = "extras"
    help = "The extras or dependency groups of the `projects` that ship, such as `gpu`."


class TestGroupsField(ListField):
    alias = "test_groups"
    help = (
        "The dependency groups or extras of the `projects` that only tests, runs and exports get. "
        "`tox` names the `deps` of tox's default environment, and `hatch-NAME` one of Hatch's."
    )


class TestRequirementFilesField(ListField):
    alias = "test_requirement_files"
    help = "Like `requirement_files`, for what only tests, runs and exports get."


class PinsFromField(StringField):
    alias = "pins_from"
    help = (
        "The file whose versions and git commits the first lock starts from: `uv.lock`, "
        "`poetry.lock`, `pylock.toml`, or the output of pip-compile or pip freeze."
    )


class ExtendsField(StringField):
    alias = "extends"
    help = (
        "The address of a stack whose fields this one inherits and whose pins it keeps, so that "
        "their images share layers. Name a package in `overrides` to depart from the parent's "
        "pin."
    )


class OverridesField(ListField):
    alias = "overrides"
    help = (
        'Requirements that replace every other on the same package. `"numpy>=2"` lifts an '
        "upstream `numpy<2`, and a bare name lifts all constraints."
    )


class ExcludesField(ListField):
    alias = "excludes"
    help = "Packages to leave out, whatever requires them, with all that only they need."


class SubstitutesField(DictStringToStringField):
    alias = "substitutes"
    help = (
        'Packages to have in the place of others, such as `{"tensorflow": "tensorflow-cpu"}`. The '
        "substitute takes the version that the original would have had, unless you give one."
    )


class PackageIndexesField(DictStringToStringField):
    alias = "package_indexes"
    help = (
        'Packages to take from an index named in `[gusset].indexes`, such as `{"torch": '
        '"pytorch-cu126"}`. No other package comes from that index. It may also be one flat page '
        "of links, as for pip's `--find-links`."
    )


class ExcludeNewerField(StringField):
    alias = "exclude_newer"
    help = "Ignore packages and Pythons from after this date (its end, in UTC) or ISO 8601 time."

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


class WaiveField(Checked, ListField):
    alias = "waive"
    help = f"Checks of the lock to turn off, from: {', '.join(f'`{name}`' for name in RULES)}."

    @classmethod
    def problems(cls, value: tuple[str, ...]) -> Iterator[str]:
        for name in set(value) - set(RULES):
            yield f"has {name!r}. {choices(name, RULES)}"


class GitSourcesField(ListField):
    alias = "git_sources"
    help = "`git_source` targets to build, each in the place of the index's package of its name."


class LocalSourcesField(ListField):
    alias = "local_sources"
    help = "`local_source` targets to build, each in the place of the index's package of its name."


class CudaArchitecturesField(Checked, ListField):
    alias = "cuda_architectures"
    help = help_text(
        """
        The GPUs that CUDA sources are compiled for, as in `["8.0", "9.0a", "10.0+PTX"]`. Each one
        adds to the time of a build.

        By default, those of 7.5, 8.0, 9.0, 10.0 and 12.0 that the stack's CUDA knows, with PTX for
        later ones. If you name some, a package with a list of its own is cut down to them.
        """
    )

    @classmethod
    def problems(cls, value: tuple[str, ...]) -> Iterator[str]:
        for name in (name for name in value if not ARCHITECTURE.fullmatch(name)):
            yield f'has {name!r}. Write compute capabilities, such as "8.0", "9.0a" or "12.0+PTX".'


class OmitFilesField(DictStringToStringSequenceField):
    alias = "omit_files"
    help = (
        'Files not to install, as globs by package: `{"sloppy": ["tests/*"]}`. It is for stray '
        "files that clash with another package's."
    )


class AcceleratorStack(Target):
    alias = "accelerator_stack"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        *(AcceleratorField, PythonField, StackPlatformsField, GlibcField, ExtendsField),
        *(ProjectsField, ExtrasField, TestGroupsField),
        *(
            RequirementsField,
            RequirementFilesField,
            TestRequirementsField,
            TestRequirementFilesField,
        ),
        *(PinsFromField, ExcludeNewerField),
        *(OverridesField, ExcludesField, SubstitutesField, PackageIndexesField, WaiveField),
        *(GitSourcesField, LocalSourcesField, BuildsField, CudaArchitecturesField),
        *(OmitFilesField, LockSourcesField),
    )
    help = help_text(
        """
        A Python interpreter and a set of packages for one accelerator, pinned by hash.

        Code says what it imports, and a stack says which build of it. The target's name is the
        name for `--resolve`: `./pants generate-lockfiles --resolve=NAME` writes its lock to
        `locks/NAME/` beside the BUILD file, and `./pants export --resolve=NAME` makes a virtualenv.
        """
    )
