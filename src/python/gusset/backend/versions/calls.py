"""`Get`, which asks for a type, on a Pants that only calls rules by name.

Pants finds a rule's calls by reading its source. This teaches it to note each `Get` too, at first
with no rule. Once all modules are imported, `linked` fills the rules in.
"""

from __future__ import annotations

import ast
import pkgutil
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any, TypeGuard

from pants.engine.internals.rule_visitor import _AwaitableCollector
from pants.engine.internals.selectors import AwaitableConstraints
from pants.engine.rules import TaskRule, implicitly

_UNLINKED = "a Get"
_FILES, _GRAPH = "engine.intrinsics", "engine.internals.graph"
_PYTHON, _CORE = "backend.python", "core.util_rules"
_INFERENCE, _RUN = f"{_PYTHON}.dependency_inference", f"{_PYTHON}.goals.run_python_source"
# Pants's own rules, by the name of their output, and of their input where that leaves a choice.
_OF_PANTS = {
    "Address": "engine.internals.build_files:resolve_address",
    "AllTargets": f"{_GRAPH}:find_all_targets",
    "ChangedAddresses": "vcs.changed:find_changed_owners",
    "ConfigFiles": f"{_CORE}.config_files:find_config_file",
    "Dependents": "backend.project_info.dependents:find_dependents",
    "Digest AddPrefix": f"{_FILES}:add_prefix",
    "Digest CreateDigest": f"{_FILES}:create_digest",
    "Digest DigestSubset": f"{_FILES}:digest_subset_to_digest",
    "Digest MergeDigests": f"{_FILES}:merge_digests",
    "Digest PathGlobs": f"{_FILES}:path_globs_to_digest",
    "Digest RemovePrefix": f"{_FILES}:remove_prefix",
    "DigestContents": f"{_FILES}:get_digest_contents",
    "DigestEntries": f"{_FILES}:get_digest_entries",
    "EnvironmentVars": f"{_CORE}.env_vars:environment_vars_subset",
    "ExplicitlyProvidedDependencies": f"{_GRAPH}:determine_explicitly_provided_dependencies",
    "FallibleProcessResult": f"{_FILES}:execute_process",
    "HydratedSources": f"{_GRAPH}:hydrate_sources",
    "InferredDependencies InferConftestDependencies": (
        f"{_INFERENCE}.rules:infer_python_conftest_dependencies"
    ),
    "InferredDependencies InferPythonImportDependencies": (
        f"{_INFERENCE}.rules:infer_python_dependencies_via_source"
    ),
    "OptionalAddressFamily": "engine.internals.build_files:parse_address_family",
    "Paths": f"{_FILES}:path_globs_to_paths",
    "PythonModuleOwners": f"{_INFERENCE}.module_mapper:map_module_to_address",
    "PythonSourceFiles": f"{_PYTHON}.util_rules.python_sources:prepare_python_sources",
    "ReplRequest IPythonRepl": f"{_PYTHON}.goals.repl:create_ipython_repl_request",
    "ReplRequest PythonRepl": f"{_PYTHON}.goals.repl:create_python_repl_request",
    "ResolvedParsedPythonDependencies": f"{_INFERENCE}.rules:resolve_parsed_dependencies",
    "RunDebugAdapterRequest": f"{_RUN}:create_python_source_debug_adapter_request",
    "RunId": f"{_FILES}:run_id",
    "RunInSandboxRequest": f"{_RUN}:create_python_source_run_in_sandbox_request",
    "RunRequest": f"{_RUN}:create_python_source_run_request",
    "Snapshot": f"{_FILES}:digest_to_snapshot",
    "SourcesPaths": f"{_GRAPH}:resolve_source_paths",
    "StrippedFileName": f"{_CORE}.stripped_source_files:strip_file_name",
    "Targets": f"{_GRAPH}:resolve_targets",
    "TransitiveTargets": f"{_GRAPH}:transitive_targets",
    "UnexpandedTargets": f"{_GRAPH}:resolve_unexpanded_targets",
    "WrappedTarget": f"{_GRAPH}:resolve_target",
}
_own: set[TaskRule] = set()


@cache
def _rule_for(output: type, *inputs: type) -> Any:
    names = " ".join(kind.__name__ for kind in (output, *inputs))
    place = _OF_PANTS.get(names) or _OF_PANTS.get(output.__name__)
    if place and output.__module__.partition(".")[0] != "gusset":
        return pkgutil.resolve_name(f"pants.{place}")
    (found,) = (
        rule.func
        for rule in _own
        if rule.output_type is output and {*inputs} <= {*rule.parameters.values()}
    )
    return pkgutil.resolve_name(f"{found.__module__}:{found.__name__}")


def Get(output: type, *given: Any) -> Any:
    """Take an output type alone, with a value, or with a value's type and the value."""
    if not given:
        return _rule_for(output)(**implicitly())
    kind = given[0] if given[1:] else type(given[0])
    return _rule_for(output, kind)(**implicitly({given[-1]: kind}))


_visit_call = _AwaitableCollector.visit_Call


def _visit_call_or_get(collector: _AwaitableCollector, call: ast.Call) -> None:
    if collector._lookup(call.func) is Get:
        output, inputs = collector._lookup(call.args[0]), collector._get_inputs(call.args[1:])[1]
        collector.awaitables.append(AwaitableConstraints(_UNLINKED, output, 0, tuple(inputs)))
    _visit_call(collector, call)


_AwaitableCollector.visit_Call = _visit_call_or_get  # type: ignore[method-assign,assignment]


def linked(rules: Iterable[object]) -> list[object]:
    def named(call: AwaitableConstraints) -> AwaitableConstraints:
        if call.rule_id != _UNLINKED:
            return call
        return replace(call, rule_id=_rule_for(call.output_type, *call.input_types).rule_id)

    def is_own(rule: object) -> TypeGuard[TaskRule]:
        return isinstance(rule, TaskRule) and rule.func.__module__.startswith("gusset.")

    given = list(rules)
    _own.update(filter(is_own, given))
    return [
        replace(each, awaitables=tuple(map(named, each.awaitables))) if is_own(each) else each
        for each in given
    ]
