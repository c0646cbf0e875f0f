"""`accelerator_tests`, and the `accelerator_test` that it generates for each file and stack."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, Optional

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
from pants.engine.fs import GlobMatchErrorBehavior
from pants.engine.target import (
    COMMON_TARGET_FIELDS,
    BoolField,
    Field,
    IntField,
    MultipleSourcesField,
    OverridesField,
    SingleSourceField,
    StringField,
    Target,
    TargetGenerator,
    TriBoolField,
    ValidNumbers,
)
from pants.util.strutil import help_text

from gusset.backend.targets.fields import (
    Checked,
    ExcludeDataField,
    ListField,
    PatternField,
    StackField,
    TestImageField,
    invalid,
)

_MOST_SHARDS = 256


class TestSourceField(SingleSourceField):
    """A test's file."""


class PythonTestFileField(TestSourceField, PythonSourceField):
    """Were it a `PythonTestSourceField`, Pants's pytest rules would run it too."""


class TestSourcesField(MultipleSourcesField):
    default = PythonTestsGeneratingSourcesField.default
    default_glob_match_error_behavior = GlobMatchErrorBehavior.ignore
    help = help_text(
        """
        Globs of the test files, relative to the BUILD file. They need not be Python.

        Without this field, the target has what pytest would collect in its directory and all
        below: tests, doctests, notebooks, and what a `pytest_collect_file` in a conftest.py takes.
        A file goes to the nearest such target, unless another target names it.
        """
    )


class StacksField(ListField):
    alias = "stacks"
    help = help_text(
        """
        The addresses of the `accelerator_stack` targets to run each file on.

        With an `image`, a stack supplies only pytest and the kind of accelerator, and for one of
        our own images it may be left out.
        """
    )


class DevicesField(Field):
    alias = "devices"
    default = 0
    value: float
    help = help_text(
        """
        How many devices the test needs.

        With 0 it runs on the CPU whatever the stack, and is tagged `cpu`. Otherwise the stack
        decides: it is tagged `gpu`, `amdgpu` or `tpu`, or on a CPU stack it gets that many virtual
        devices. A fraction below 1, such as 0.25, asks for a share of one GPU.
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


class DeviceMarkerField(PatternField):
    alias = "device_marker"
    pattern = r"[A-Za-z_]\w*"
    advice = 'It must be the name of one pytest marker, such as "gpu"'
    help = help_text(
        """
        The pytest marker of the cases that need `devices`, which is then 1 by default. The other
        cases run on the CPU. A file has a target for each half, such as `@stack=cuda,using=gpu`.

        If `stacks` has both CPU and other stacks, each kind runs only its own half.
        """
    )


class TakesMarkedField(TriBoolField):
    alias = "_takes_marked"
    help = "Whether it has the cases with its `device_marker`, or those without. If unset, all."


class SearchedFromField(StringField):
    alias = "_searched_from"
    help = "If no `sources` named its file: the directory from which pytest's search must reach it."


class ArgsField(ListField):
    alias = "args"
    help = 'More arguments for pytest, such as `["-m", "not slow"]`.'


class MinMemoryField(Field):
    alias = "min_memory_gb"
    default = 0
    value: float
    help = (
        "The least memory of each GPU or TPU chip, in units of 10^9 bytes. A card has at least as "
        "many as its name says: an 80 GB H100 has 86. With less, the test is not run."
    )

    @classmethod
    def compute_value(cls, raw_value: Optional[float], address: Address) -> float:
        value = super().compute_value(raw_value, address)
        if type(value) not in (int, float) or not 0 <= value < math.inf:
            raise invalid(cls.alias, address, f"is {value!r}. It must be a number, such as 40.")
        return float(value)


class MinCapabilityField(PatternField):
    alias = "min_compute_capability"
    help = 'The least CUDA compute capability, such as `"9.0"` for Hopper. TPUs ignore it.'
    pattern = r"\d\d?\.\d"
    advice = 'Write it as in "8.0" or "10.3"'


class SecretsField(ListField):
    alias = "secrets"
    help = (
        'The names of variables to copy from your environment, such as `["HF_TOKEN"]`. Unlike '
        "those of `extra_env_vars`, their values are in no cache key, and are masked in output."
    )

    @classmethod
    def compute_value(cls, raw_value: Any, address: Address) -> Optional[tuple[str, ...]]:
        names = super().compute_value(raw_value, address)
        if not all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in names or ()):
            # Not quoted, since it may be the secret itself.
            raise invalid(cls.alias, address, 'takes names of variables alone, as in ["HF_TOKEN"].')
        return names and tuple(sorted(set(names)))


class RetriesField(IntField):
    alias = "retries"
    default = 0
    value: int
    valid_numbers = ValidNumbers.positive_and_zero
    help = "How many more times to run a file that fails. If it then passes, it is listed as flaky."


class TimeoutField(TestTimeoutField):
    help = help_text(
        """
        The seconds that each test file may take. Making its environment and waiting for
        devices do not count.

        `[test].timeout_default`, `[test].timeout_maximum` and `--no-test-timeouts` apply.
        """
    )


class ExtraEnvVarsField(TestExtraEnvVarsField):
    help = (
        'Variables to set, as `["NAME=value"]` or `{"NAME": "value"}`. A name alone in a list '
        "copies the value from your environment, and one that is plainly a credential is treated "
        "as if it were in `secrets`. They override `[test].extra_env_vars`."
    )

    @classmethod
    def compute_value(cls, raw_value: Any, address: Address) -> Optional[tuple[str, ...]]:
        if isinstance(raw_value, Mapping):
            for name in (name for name, value in raw_value.items() if not isinstance(value, str)):
                raise invalid(
                    cls.alias, address, f"gives {name} no string. Put its value in quotes."
                )
            raw_value = [f"{name}={value}" for name, value in raw_value.items()]
        entries = super().compute_value(raw_value, address)
        for name in (entry.partition("=")[0] for entry in entries or ()):
            if not re.fullmatch(r"[A-Za-z_]\w*", name):
                raise invalid(cls.alias, address, f'has {name!r}. Write "NAME=value" or "NAME".')
        return entries


class SliceStackField(BoolField):
    alias = "slice_stack"
    default = False
    help = (
        "If true, the test gets only the packages that it imports, so a bump of any other leaves "
        "its result cached. If it looks for more of the stack, it is run again on all of it."
    )


class SandboxField(BoolField):
    alias = "sandbox"
    default = True
    help = "If false, it runs on this machine's own system, whatever `[gusset].sandbox` says."


class NetworkField(BoolField):
    alias = "network"
    default = False
    help = (
        "If true, its sandbox has this machine's network, and not just a private loopback. A "
        "test's result is then not cached, unless it sets `cache`."
    )


class CacheField(TriBoolField):
    alias = "cache"
    help = "Whether a pass is cached. By default it is, except with `network=True`."


class CompilationCacheField(TriBoolField):
    alias = "compilation_cache"
    help = help_text(
        """
        Whether it shares JAX's compiled programs and Python's bytecode with other tests on this
        machine. By default it does, unless it is a workload that holds a metric to a baseline, a
        `min` or a `max`. Turn it off for a test that measures or profiles compiling.
        """
    )


class ShardsField(IntField):
    alias = "shards"
    default = 1
    value: int
    help = help_text(
        """
        Into how many tests to split each file's cases, such as `@shard=1,stack=cpu`. Each has a
        process, a timeout and a cached result of its own, so its cases must not need each other.
        """
    )

    @classmethod
    def compute_value(cls, raw_value: Optional[int], address: Address) -> Optional[int]:
        value = super().compute_value(raw_value, address)
        if type(value) is not int or not 1 <= value <= _MOST_SHARDS:
            raise invalid(cls.alias, address, f"is {value!r}. Give 1 to {_MOST_SHARDS}.")
        return value


class ShardField(IntField):
    alias = "_shard"
    default = 1
    value: int
    help = "Which of its file's `shards` it is, from 1."


class TestSystemPackagesField(Checked, ListField):
    alias = "system_packages"
    help = (
        "Debian packages for its sandbox, such as `git` or `ffmpeg`. After changing them, run "
        "`./pants generate-lockfiles --resolve=gusset-sandbox`. Without a sandbox they have no "
        "effect."
    )

    @classmethod
    def problems(cls, value: tuple[str, ...]) -> Iterator[str]:
        for name in (name for name in value if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]+", name)):
            yield f"has {name!r}. Give the name of a Debian package, with no version."


SANDBOX_FIELDS = (SandboxField, NetworkField, TestSystemPackagesField)


class BatchTagField(TestsBatchCompatibilityTagField):
    help = (
        "Files with the same tag, stack, devices and variables may run in one pytest process, and "
        "so share session fixtures. They then have one result, and the sum of their timeouts."
    )


class SkipTestsField(BoolField):
    alias = "skip_tests"
    default = False
    help = "If true, do not run these tests."


class InputsField(Checked, ListField):
    alias = "inputs"
    default = ()
    value: tuple[str, ...]
    help = (
        "Globs of the files that they read, from the build root, such as `configs/*.json` or "
        "`assets/**`. A Python file that is named in full brings what it imports."
    )

    @classmethod
    def problems(cls, value: tuple[str, ...]) -> Iterator[str]:
        for pattern in value:
            if {"", ".", ".."}.intersection(pattern.split("/")):
                yield f"has {pattern!r}. Give a path from the build root, as in `configs/**`."


class TestOverridesField(OverridesField):
    help = 'Other field values for some files, such as `{"test_big.py": {"devices": 8}}`.'


RUN_FIELDS = (
    ArgsField,
    DevicesField,
    MinMemoryField,
    MinCapabilityField,
    TimeoutField,
    RetriesField,
    ExtraEnvVarsField,
    SecretsField,
    SkipTestsField,
    CacheField,
    CompilationCacheField,
    *SANDBOX_FIELDS,
)
_PER_FILE_FIELDS = (
    *RUN_FIELDS,
    DeviceMarkerField,
    ShardsField,
    PythonTestsDependenciesField,
    BatchTagField,
    TestImageField,
    SliceStackField,
    ExcludeDataField,
)
_GENERATED_FIELDS = (*_PER_FILE_FIELDS, StackField, TakesMarkedField, ShardField, SearchedFromField)


class AcceleratorTest(Target):
    alias = "accelerator_test"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        *_GENERATED_FIELDS,
        PythonTestFileField,
        # Pants infers imports only for targets that have these two. The stack supersedes them.
        PythonResolveField,
        InterpreterConstraintsField,
    )
    help = "One pytest file on one stack. `accelerator_tests` generates these."


class AcceleratorFileTest(Target):
    alias = "accelerator_file_test"
    core_fields = (*COMMON_TARGET_FIELDS, *_GENERATED_FIELDS, TestSourceField, InputsField)
    help = help_text(
        """
        A file of cases that is not Python, such as a notebook, on one stack. A conftest.py stands
        for all that its `pytest_collect_file` takes. `accelerator_tests` generates these.
        """
    )


class AcceleratorTests(TargetGenerator):
    alias = "accelerator_tests"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        TestSourcesField,
        StacksField,
        TestOverridesField,
    )
    generated_target_cls = AcceleratorTest
    copied_fields = COMMON_TARGET_FIELDS
    moved_fields = _PER_FILE_FIELDS
    help = help_text(
        """
        pytest files, each run on each of several stacks, as `path/to/test_x.py@stack=NAME`.

        A test gets the whole stack, the sources that it imports or names, and the data beside them.
        If it looks for more of the repository, it runs again with that.
        If the machine lacks its devices, or no case runs, it is reported as not run.
        """
    )
