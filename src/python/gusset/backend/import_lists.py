"""What a file imports, with the imports that Pants 2.17's Rust parser misses.

It sees only the first name of `import a, b`, and does not know `pytest.importorskip`. A test would
then lack a dependency, and `--changed-since` would miss it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pants.backend.python.dependency_inference.default_unowned_dependencies import (
    DEFAULT_UNOWNED_DEPENDENCIES,
)
from pants.backend.python.dependency_inference.subsystem import PythonInferSubsystem
from pants.backend.python.target_types import PythonSourceField
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import FieldSet, InferDependenciesRequest, InferredDependencies
from pants.engine.unions import UnionRule

from gusset.backend import engine
from gusset.backend.products import Import, Imports, ImportsRequest

# Patterns and not `ast`, because this interpreter cannot parse the syntax of newer ones. A list is
# only rewritten, and the parser then decides whether it is code, and whether it is guarded.
_LIST = re.compile(
    r"((?:^|[:;])[ \t]*import[ \t])((?:[\w. \t]|\\\n)+,(?:[\w., \t]|\\\n)+)", re.MULTILINE
)
_OR_SKIP = re.compile(r"""^[^#\n]*\bimportorskip\(\s*["']([\w.]+)["']""", re.MULTILINE)


@rule
async def read_imports(request: ImportsRequest, options: PythonInferSubsystem) -> Imports:
    text = await engine.source_text(request.source)
    found = await engine.parsed_imports(
        request.source, _LIST.sub(lambda match: match[1] + match[2].replace(",", "; import "), text)
    )
    for match in _OR_SKIP.finditer(text):
        found.setdefault(match[1], (text.count("\n", 0, match.end()) + 1, True))
    excused = tuple(
        f"{name}." for name in (*DEFAULT_UNOWNED_DEPENDENCIES, *options.ignored_unowned_imports)
    )
    imports = []
    for (module, (line, optional)), owners in zip(found.items(), await engine.module_owners(found)):
        unowned = not (owners.unambiguous or owners.ambiguous or f"{module}.".startswith(excused))
        origin = f"{request.source.file_path}:{line}"
        imports.append(Import(module, origin, optional, owners.unambiguous, unowned))
    return Imports(tuple(sorted(imports, key=lambda each: each.module)))


@dataclass(frozen=True)
class ImportListFieldSet(FieldSet):
    required_fields = (PythonSourceField,)

    source: PythonSourceField


class InferImportLists(InferDependenciesRequest):  # type: ignore[type-arg]
    infer_from = ImportListFieldSet


@rule
async def infer_import_lists(request: InferImportLists) -> InferredDependencies:
    text = await engine.source_text(request.field_set.source)
    if not (_LIST.search(text) or "importorskip" in text):
        return InferredDependencies([])
    imports = await engine.imports([request.field_set.source])
    return InferredDependencies(owner for each in imports for owner in each.owners)


def rules() -> Iterable[Rule | UnionRule]:
    return [*collect_rules(), UnionRule(InferDependenciesRequest, InferImportLists)]
