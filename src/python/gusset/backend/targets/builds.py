"""The `builds` field of a stack."""

from collections.abc import Mapping
from typing import Any

from pants.build_graph.address import Address
from pants.engine.target import Field
from pants.util.frozendict import FrozenDict
from pants.util.strutil import help_text

from gusset.backend.targets.fields import invalid
from gusset.errors import choices
from gusset.model.stacks.pins import canonical_name
from gusset.model.stacks.stack import BuildSettings, GitSource
from gusset.stacks.reading.requirements import normalise

_LISTS = ("requires", "against", "command", "sources", "tools", "dependencies")
_KINDS = {
    **dict.fromkeys((*_LISTS, "system_packages"), list),
    **dict.fromkeys(("env", "config_settings"), dict),
    **dict.fromkeys(("network", "sandbox"), bool),
    "version": str,
}
_KIND_NAMES = {
    str: "a string",
    dict: "a dictionary of strings",
    list: "a list of strings",
    bool: "True or False",
}
# The settings that `BuildSettings` takes as they are written.
_VERBATIM = ("env", "config_settings", "command", "tools", "version", "system_packages", "network")


class BuildsField(Field):
    alias = "builds"
    default = FrozenDict()
    value: FrozenDict[str, FrozenDict[str, Any]]
    help = help_text(
        """
        Packages to build from source, each with a dictionary of settings, which may be empty. A
        package with no suitable wheel is built even if it is not here.

        `env`, `config_settings`: variables, and PEP 517 settings.

        `requires`: build requirements that the project does not declare.

        `against`: the stack's packages to have in the build environment. By default, those that
        the package depends on. Only these and the build requirements can cause a rebuild.

        `command`: a program and arguments that leave the wheel in `{output}`, in place of the
        project's backend. `sources`: other `git_source` targets for it to read. `tools`: programs
        whose `--version` belongs in the cache key, besides the C, C++ and CUDA compilers.

        `system_packages`, `network`, `sandbox`: as for a test, when `[gusset].sandbox` is on. A
        build always has g++, git and make, and pinned nvcc, Rust, cmake and ninja if its source
        needs them. With `"sandbox": False` it has the machine's programs instead.

        `version`, `dependencies`: the metadata, for a source that cannot tell it.

        In `env`, `config_settings` and `command`, these are filled in: `{site_packages}`,
        `{prefix}`, `{python}`, `{output}`, `{source}` and `{source:NAME}`.
        """
    )

    @classmethod
    def compute_value(cls, raw_value: Any, address: Address) -> Any:
        value = super().compute_value(raw_value, address)
        if not isinstance(value, Mapping) or not all(
            isinstance(v, Mapping) for v in value.values()
        ):
            raise invalid(cls.alias, address, 'must be like {"deepspeed": {"env": {"A": "1"}}}.')
        return FrozenDict(
            (
                canonical_name(name),
                FrozenDict((k, _frozen(k, v, address)) for k, v in settings.items()),
            )
            for name, settings in sorted(value.items())
        )


def _frozen(key: str, value: Any, address: Address) -> object:
    if key not in _KINDS:
        raise invalid("builds", address, f"has the setting {key!r}. {choices(key, _KINDS)}")
    kind = _KINDS[key]
    if kind in (str, bool) and isinstance(value, kind):
        return value
    if kind is dict and isinstance(value, Mapping) and _all_text([*value, *value.values()]):
        return tuple(sorted(value.items()))
    if kind is list and isinstance(value, (list, tuple)) and _all_text(value):
        return tuple(value)
    raise invalid("builds", address, f"has {key}={value!r}. It must be {_KIND_NAMES[kind]}.")


def _all_text(items: Any) -> bool:
    return all(isinstance(item, str) for item in items)


def build_settings(
    package: str, declared: Mapping[str, Any], sources: tuple[GitSource, ...], address: Address
) -> BuildSettings:
    def requirements(key: str) -> tuple[str, ...]:
        origin = f"{address}: `builds` of {package}"
        return tuple(sorted({normalise(text, origin) for text in declared.get(key, ())}))

    against = tuple(sorted(map(canonical_name, declared.get("against", ()))))
    return BuildSettings(
        package,
        requires=requirements("requires"),
        dependencies=requirements("dependencies"),
        against=against if "against" in declared else None,
        sources=sources,
        unsandboxed=not declared.get("sandbox", True),
        **{key: declared[key] for key in _VERBATIM if key in declared},
    )
