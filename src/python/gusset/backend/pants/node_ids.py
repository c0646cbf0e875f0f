"""Lets the command line name a case as pytest does: FILE::CASE. Pants is given only the file."""

import os
from collections.abc import Sequence
from typing import Any

from pants.base.build_environment import get_buildroot
from pants.base.specs import DirLiteralSpec, RecursiveGlobSpec
from pants.base.specs_parser import SpecsParser

from gusset.backend.command_line import NamedTests
from gusset.errors import GussetError

_parse_spec = SpecsParser.parse_spec


def _without_case(text: str) -> str:
    file, _, case = text.partition("::")
    return file if case and file and not text.startswith("-") else text


def named_tests(texts: Sequence[str], working_dir: str) -> NamedTests:
    parser, whole, cases = SpecsParser(working_dir=working_dir), set(), []
    directories = []
    for text in texts:
        spec, is_ignored = parser.parse_spec(file := _without_case(text))
        path = getattr(spec, "file", None) or getattr(spec, "path_component", "")
        if isinstance(spec, (DirLiteralSpec, RecursiveGlobSpec)) and not is_ignored:
            directories.append(spec.directory)
        if is_ignored or not os.path.isfile(os.path.join(get_buildroot(), path)):
            if file != text:
                raise GussetError(f"{text} names a case of {file}, which is no file.")
        elif file == text:
            whole.add(path)
        else:
            cases.append((path, text.partition("::")[2]))
    files = whole.union(path for path, _ in cases)
    cases = [each for each in cases if each[0] not in whole]
    is_all = list(texts) == ["::"] and not working_dir  # Then Pants selects all by itself.
    return NamedTests(frozenset(files), tuple(cases), () if is_all else tuple(directories))


def _parse_without_case(self: SpecsParser, spec: str) -> Any:
    return _parse_spec(self, _without_case(spec))


def apply() -> None:
    SpecsParser.parse_spec = _parse_without_case  # type: ignore[method-assign]
