"""`accelerator_stack`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import ClassVar

from pants.build_graph.address import Address
from pants.engine.target import COMMON_TARGET_FIELDS, StringField, StringSequenceField, Target
from pants.util.strutil import help_text

from gusset.backend.targets.fields import LockSourcesField, PlatformsField, invalid
from gusset.errors import choices
from gusset.platforms import ACCELERATORS
from gusset.stacks.requirements import normalise
from gusset.stacks.spec import Stack


class AcceleratorField(StringField):
    alias = "accelerator"
    required = True
    value: str
    help = "What the stack's packages are built for: `cpu`, `cuda12`, `cuda13` or `tpu`."

    @classmethod
    def compute_value(cls, raw_value: str | None, address: Address) -> str | None:
        value = super().compute_value(raw_value, address)
        if (value and value not in ACCELERATORS) or value == "":
            problem = f"is {value!r}, which is not an accelerator. {choices(value, ACCELERATORS)}"
            raise invalid(cls.alias, address, problem)
        return value


class _VersionField(StringField):
    value: str
    pattern: ClassVar[str]
    expected: ClassVar[str]

    @classmethod
    def compute_value(cls, raw_value: str | None, address: Address) -> str | None:
        value = super().compute_value(raw_value, address)
        if not re.fullmatch(cls.pattern, value or ""):
            raise invalid(cls.alias, address, f"is {value!r}. It must be {cls.expected}.")
        return value


class PythonField(_VersionField):
    alias = "python"
    default = "3.12"
    pattern = r"3\.(9|[1-9]\d)(\.\d+)?"
    expected = 'a version from 3.9 on, such as "3.12" or "3.12.11"'
    help = "The version of CPython. The lock pins an exact build of it from conda-forge."


class GlibcField(_VersionField):
    alias = "glibc"
    default = Stack.glibc
    pattern = r"2\.(17|28|3[1-9]|40)"
    expected = '"2.17", "2.28", or from "2.31" to "2.40"'
    help = help_text(
        """
        The oldest glibc that the stack must run on, which decides the manylinux wheels that it may
        use. The default suits RHEL 9, Ubuntu 22.04, Debian 12 and later. libtpu needs 2.31.
        """
    )


class RequirementsField(StringSequenceField):
    alias = "requirements"
    default = ()
    value: tuple[str, ...]
    help = 'Requirements as pip takes them, such as `["jax[cuda13]", "flax>=0.12"]`.'

    @classmethod
    def compute_value(cls, raw_value: Iterable[str] | None, address: Address) -> tuple[str, ...]:
        texts = super().compute_value(raw_value, address) or ()
        return tuple(sorted({normalise(text, f"{address}: `{cls.alias}`") for text in texts}))


class AcceleratorStack(Target):
    alias = "accelerator_stack"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        AcceleratorField,
        PythonField,
        PlatformsField,
        GlibcField,
        RequirementsField,
        LockSourcesField,
    )
    help = help_text(
        """
        A Python interpreter and a set of packages for one accelerator, pinned by hash.

        Code says what it imports, and a stack says which build of it. The target's name is the
        name for `--resolve`: `./pants generate-lockfiles --resolve=NAME` writes its lock to
        `locks/NAME/` beside the BUILD file, and `./pants export --resolve=NAME` makes a virtualenv.
        """
    )

    def spec(self) -> Stack:
        return Stack(
            directory=self.address.spec_path,
            name=self.address.target_name,
            accelerator=self[AcceleratorField].value,
            python=self[PythonField].value,
            requirements=self[RequirementsField].value,
            platforms=self[PlatformsField].value or (),
            glibc=self[GlibcField].value,
        )
