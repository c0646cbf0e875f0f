"""Gusset infers Python's imports in Pants's place, in `backend/inputs/inference.py`.

Pants would warn of every import that a stack provides, infer nothing where a package and your own
code have one name, and fail on a file that is not in UTF-8.
"""

from pants.backend.python.dependency_inference.rules import (
    PythonImportDependenciesInferenceFieldSet,
)


def apply() -> None:
    PythonImportDependenciesInferenceFieldSet.opt_out = classmethod(lambda *_: True)  # type: ignore[assignment,method-assign]
