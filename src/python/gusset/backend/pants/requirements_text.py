"""Has `python_requirements` and its kin read past a BOM, and name a file that is not UTF-8."""

from typing import Any

from pants.backend.python.macros import (
    common_requirements_rule,
    pipenv_requirements,
    poetry_requirements,
    python_requirements,
)

from gusset.files import decode_text


def _generate_requirements(
    request: Any, unions: Any, setup: Any, parse_requirements_callback: Any
) -> Any:
    def parse(content: bytes, path: str) -> Any:
        return parse_requirements_callback(decode_text(content, path).encode(), path)

    return common_requirements_rule._generate_requirements(request, unions, setup, parse)


def apply() -> None:
    for module in (pipenv_requirements, poetry_requirements, python_requirements):
        vars(module)["_generate_requirements"] = _generate_requirements
