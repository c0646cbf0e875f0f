"""`accelerator_pex`."""

from __future__ import annotations

import re
from typing import Optional

from pants.build_graph.address import Address
from pants.engine.target import (
    COMMON_TARGET_FIELDS,
    Dependencies,
    StringField,
    StringSequenceField,
    Target,
)
from pants.util.strutil import help_text

from gusset.backend.targets.fields import StackField, invalid
from gusset.backend.targets.images import EnvField
from gusset.pexes.spec import LAYOUTS
from gusset.platforms import AMD64, PLATFORMS


class PexEntryPointField(StringField):
    alias = "entry_point"
    help = help_text(
        """
        What to run: `MODULE` or `MODULE:FUNCTION`, in your code or in the stack. Your module and
        what it imports are included. Without it, the PEX starts an interpreter.
        """
    )

    @classmethod
    def compute_value(cls, raw_value: Optional[str], address: Address) -> Optional[str]:
        value = super().compute_value(raw_value, address)
        name = r"\w+(\.\w+)*"
        if value and (value.endswith(".py") or not re.fullmatch(rf"{name}(:{name})?", value)):
            problem = f'is {value!r}. Name a module, as in "models.train" or "models.train:main".'
            raise invalid(cls.alias, address, problem)
        return value


class PexDependenciesField(Dependencies):
    supports_transitive_excludes = True
    help = "Sources and resources to include besides those that `entry_point` imports."


class PexPlatformField(StringField):
    alias = "platform"
    default = AMD64.name
    value: str
    valid_choices = tuple(PLATFORMS)
    help = "The platform that it runs on. The stack must be locked for it."


class PexLayoutField(StringField):
    alias = "layout"
    default = LAYOUTS[0]
    value: str
    valid_choices = LAYOUTS
    help = help_text(
        """
        `packed` is a directory in which each wheel is a file, so `rsync` sends only what changed.
        `zipapp` is one executable file, of up to 2 GB.
        """
    )


class PexArgsField(StringSequenceField):
    alias = "args"
    help = "Arguments that come before those on the command line."


class PexEnvField(EnvField):
    help = "Environment variables that are set unless the caller has set them."


class AcceleratorPex(Target):
    alias = "accelerator_pex"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        StackField,
        PexEntryPointField,
        PexDependenciesField,
        PexPlatformField,
        PexLayoutField,
        PexArgsField,
        PexEnvField,
    )
    help = help_text(
        """
        A PEX with a whole stack and your code. It runs wherever the stack's version of Python is.

        `./pants package` writes it to `dist/DIR/NAME.pex`, and `./pants run` starts it.
        """
    )
