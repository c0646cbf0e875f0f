"""`test_needs`."""

from pants.engine.target import COMMON_TARGET_FIELDS, Target
from pants.util.strutil import help_text

from gusset.backend.targets.fields import ListField
from gusset.backend.targets.tests import InputsField, TestSystemPackagesField


class NeedingTestsField(ListField):
    alias = "tests"
    required = True
    value: tuple[str, ...]
    help = (
        "The test files that have these needs, from this directory. `*` stands for any part of a "
        "path. For a `workload_test` or `downstream_tests` beside this target, give `:NAME`."
    )


class TestNeeds(Target):
    alias = "test_needs"
    core_fields = (*COMMON_TARGET_FIELDS, NeedingTestsField, InputsField, TestSystemPackagesField)
    help = help_text(
        """
        What some tests need that their imports do not show. `./pants tailor ::` writes these from
        what the last run found, so that `--changed-since` knows of them. Edit or merge them freely.
        """
    )
