"""`accelerator_tests`, and the `accelerator_test` that it generates for each file and stack."""

from __future__ import annotations

from typing import Optional

from pants.backend.python.target_types import (
    InterpreterConstraintsField,
    PythonResolveField,
    PythonSourceField,
    PythonTestsDependenciesField,
    PythonTestsGeneratingSourcesField,
)
from pants.build_graph.address import Address
from pants.core.goals.test import (
    TestExtraEnvVarsField,
    TestsBatchCompatibilityTagField,
    TestTimeoutField,
)
from pants.engine.target import (
    COMMON_TARGET_FIELDS,
    BoolField,
    Field,
    OverridesField,
    StringSequenceField,
    Target,
    TargetGenerator,
)
from pants.util.strutil import help_text

from gusset.backend.targets.fields import StackField, invalid


class TestSourceField(PythonSourceField):
    """Not a `PythonTestSourceField`, or Pants's own pytest rules would claim the target too."""


class StacksField(StringSequenceField):
    alias = "stacks"
    required = True
    value: tuple[str, ...]
    help = "The addresses of the `accelerator_stack` targets to run each file on."


class DevicesField(Field):
    alias = "devices"
    default = 0
    value: float
    help = help_text(
        """
        How many devices the test needs.

        With 0 it runs on the CPU whatever the stack, and is tagged `cpu`. Otherwise the stack
        decides: it is tagged `gpu` or `tpu`, or on a CPU stack it gets that many virtual devices.
        A fraction below 1, such as 0.25, asks for a share of one GPU.
        """
    )

    @classmethod
    def compute_value(cls, raw_value: Optional[float], address: Address) -> float:
        value = super().compute_value(raw_value, address)
        if type(value) not in (int, float) or not (
            0 <= value < 1 or (value >= 1 and value % 1 == 0)
        ):
            problem = f"is {value!r}. It must be a whole number from 0 up, or a fraction below 1."
            raise invalid(cls.alias, address, problem)
        return float(value) if value % 1 else int(value)


class TimeoutField(TestTimeoutField):
    help = help_text(
        """
        The seconds that each test file may take. Making its environment does not count.

        `[test].timeout_default`, `[test].timeout_maximum` and `--no-test-timeouts` apply.
        """
    )


class ExtraEnvVarsField(TestExtraEnvVarsField):
    pass


class BatchTagField(TestsBatchCompatibilityTagField):
    help = help_text(
        """
        Files with the same tag, stack, devices and variables may run in one pytest process, and so
        share session fixtures. They then have one result, and the sum of their timeouts.
        """
    )


class SkipTestsField(BoolField):
    alias = "skip_tests"
    default = False
    help = "If true, do not run these tests."


class TestOverridesField(OverridesField):
    help = 'Other field values for some files, such as `{"test_big.py": {"devices": 8}}`.'


_PER_FILE_FIELDS = (
    PythonTestsDependenciesField,
    DevicesField,
    TimeoutField,
    ExtraEnvVarsField,
    BatchTagField,
    SkipTestsField,
)


class AcceleratorTest(Target):
    alias = "accelerator_test"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        *_PER_FILE_FIELDS,
        TestSourceField,
        StackField,
        # Pants infers imports only for targets that have these two. The stack supersedes them.
        PythonResolveField,
        InterpreterConstraintsField,
    )
    help = "One pytest file on one stack. `accelerator_tests` generates these."


class AcceleratorTests(TargetGenerator):
    alias = "accelerator_tests"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        PythonTestsGeneratingSourcesField,
        StacksField,
        TestOverridesField,
    )
    generated_target_cls = AcceleratorTest
    copied_fields = COMMON_TARGET_FIELDS
    moved_fields = _PER_FILE_FIELDS
    help = help_text(
        """
        pytest files, each run on each of several stacks, as `path/to/test_x.py@stack=NAME`.

        A test gets the sources that it imports and the part of the stack's lock that they need. If
        the machine lacks its devices it is reported as not run, never as passed.
        """
    )


TARGET_TYPES = (AcceleratorTest, AcceleratorTests)
