"""Inferring `b` from `import a, b`.

Pants 2.17's Rust parser sees only the first name of such a statement. A test would then lack a
dependency, and `--changed-since` would miss it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pants.backend.python.target_types import PythonSourceField
from pants.build_graph.address import Address
from pants.engine.rules import Rule, collect_rules, rule
from pants.engine.target import FieldSet, InferDependenciesRequest, InferredDependencies
from pants.engine.unions import UnionRule

from gusset.backend import engine

# A pattern and not `ast`, because this interpreter cannot parse the syntax of newer ones.
_STATEMENT = re.compile(
    r"(?:^|[:;])[ \t]*import[ \t]+[\w. \t]+,([\w., \t]+)(?!.*pants: no-infer-dep)", re.MULTILINE
)


async def _later_names(source: PythonSourceField) -> list[str]:
    text = (await engine.source_text(source)).replace("\\\n", " ")
    names = (name for rest in _STATEMENT.findall(text) for name in rest.split(","))
    return [name.split()[0] for name in names if name.strip()]


@dataclass(frozen=True)
class ImportListFieldSet(FieldSet):
    required_fields = (PythonSourceField,)

    source: PythonSourceField


class InferImportLists(InferDependenciesRequest):  # type: ignore[type-arg]
    infer_from = ImportListFieldSet


@rule
async def infer_import_lists(request: InferImportLists) -> InferredDependencies:
    owners: list[Address] = []
    for module in await _later_names(request.field_set.source):
        owners += await engine.module_owners(module)
    return InferredDependencies(owners)


def rules() -> Iterable[Rule | UnionRule]:
    return [*collect_rules(), UnionRule(InferDependenciesRequest, InferImportLists)]
