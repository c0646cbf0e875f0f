"""Which tests share a process."""

from collections.abc import Iterable

from pants.engine.target import Target

from gusset.backend.targets import tests as fields
from gusset.backend.targets.fields import ExcludeDataField, StackField, TestImageField

# Tests with one tag and stack share a process if they also agree on these, and on their variables.
_SHARED = (
    TestImageField,
    fields.ArgsField,
    fields.DeviceMarkerField,
    fields.TakesMarkedField,
    fields.DevicesField,
    fields.MinMemoryField,
    fields.MinCapabilityField,
    fields.RetriesField,
    fields.SecretsField,
    fields.CacheField,
    fields.CompilationCacheField,
    fields.ShardsField,
    fields.ShardField,
    fields.SliceStackField,
    ExcludeDataField,
    *fields.SANDBOX_FIELDS,
)


def batches(tests: Iterable[Target], *, at_widest: bool = False) -> list[list[Target]]:
    """Group tests by the process that runs them.

    `at_widest` goes by tag and stack alone, for the tests that may have shared one before an edit.
    """
    groups: dict[object, list[Target]] = {}
    for test in tests:
        key: object = test.address
        if tag := test.get(fields.BatchTagField).value:
            settings = (*(test[f].value for f in _SHARED), test[fields.ExtraEnvVarsField].sorted())
            key = (tag, test[StackField].value, None if at_widest else settings)
        groups.setdefault(key, []).append(test)
    return list(groups.values())
