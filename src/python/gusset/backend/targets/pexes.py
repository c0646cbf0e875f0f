"""`accelerator_pex`."""

from pants.engine.target import COMMON_TARGET_FIELDS, Dependencies, StringField, Target
from pants.util.strutil import help_text

from gusset.backend.targets.fields import ExcludeDataField, ListField, PatternField, StackField
from gusset.backend.targets.images import EnvField
from gusset.model.images.pexes import PexLayout
from gusset.model.platforms import AMD64, PLATFORMS


class PexEntryPointField(PatternField):
    alias = "entry_point"
    help = (
        "What to run: `MODULE` or `MODULE:FUNCTION`, in your code or in the stack. Your module "
        "and what it imports are included. Without it, the PEX starts an interpreter."
    )
    pattern = r"(?!.*\.py$)(\w+(\.\w+)*(:\w+(\.\w+)*)?)?"
    advice = 'Name a module, as in "models.train" or "models.train:main"'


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
    default = PexLayout.PACKED.value
    value: str
    valid_choices = PexLayout
    help = (
        "`packed` is a directory in which each wheel is a file, so `rsync` sends only what "
        "changed. `zipapp` is one executable file, of up to 2 GB."
    )


class PexArgsField(ListField):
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
        ExcludeDataField,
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
