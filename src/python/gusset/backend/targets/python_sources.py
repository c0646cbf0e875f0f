"""The field that Gusset adds to Pants's own targets for Python files."""

from pants.backend.python.target_types import (
    PythonSourcesGeneratorTarget,
    PythonSourceTarget,
    PythonTestUtilsGeneratorTarget,
)
from pants.engine.target import StringField


class SourceStackField(StringField):
    """It is no `StackField`, or all that import the file would depend on that stack."""

    alias = "stack"
    help = (
        "The address of the `accelerator_stack` that `run`, `repl` and `check` use for this code. "
        "By default, `[gusset].default_stack`. Tests, images and PEX files that import the code "
        "keep their own stacks."
    )


EXTRA_RULES = [
    kind.register_plugin_field(SourceStackField)
    for kind in (PythonSourceTarget, PythonSourcesGeneratorTarget, PythonTestUtilsGeneratorTarget)
]
