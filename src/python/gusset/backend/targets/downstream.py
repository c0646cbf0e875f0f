"""`downstream_tests`, and the `downstream_test` that it generates for each file and stack."""

from pants.engine.target import (
    COMMON_TARGET_FIELDS,
    Dependencies,
    StringField,
    Target,
    TargetGenerator,
)
from pants.util.strutil import help_text

from gusset.backend.targets.fields import ListField, StackField
from gusset.backend.targets.tests import RUN_FIELDS, StacksField, TestOverridesField


class PackageField(StringField):
    alias = "package"
    required = True
    value: str
    help = (
        "The package whose tests to run. The stack must build it from source: it is one of its "
        "`git_sources`, or is named in its `builds`, which pins its sdist."
    )


class PathsField(ListField):
    alias = "files"
    required = True
    value: tuple[str, ...]
    help = "Paths within the package's source. Each file, or directory, has its own cached result."


class PathField(StringField):
    alias = "file"
    required = True
    value: str
    help = "A file or directory of tests within the package's source."


class DownstreamDependenciesField(Dependencies):
    pass


_PER_PATH_FIELDS = (*RUN_FIELDS, DownstreamDependenciesField, PackageField)


class DownstreamTest(Target):
    alias = "downstream_test"
    core_fields = (*COMMON_TARGET_FIELDS, *_PER_PATH_FIELDS, PathField, StackField)
    help = "One file of a package's own tests on one stack. `downstream_tests` generates these."


class DownstreamTests(TargetGenerator):
    alias = "downstream_tests"
    core_fields = (*COMMON_TARGET_FIELDS, PathsField, StacksField, TestOverridesField)
    generated_target_cls = DownstreamTest
    copied_fields = COMMON_TARGET_FIELDS
    moved_fields = _PER_PATH_FIELDS
    help = help_text(
        """
        A pinned package's own tests, each file run on each of several stacks, as
        `DIRECTORY:NAME#FILE@stack=STACK`.

        They run in the package's source, with its pytest configuration and all of the stack.
        """
    )
