"""Lets a BUILD file start with a BOM, and names one that cannot be parsed.

Pants's first look at the file gives only its base name, or no name at all.
"""

from collections.abc import Sequence
from typing import Any

from pants.engine.fs import FileContent
from pants.engine.internals.build_files import BUILDFileEnvVarExtractor
from pants.engine.internals.parser import Parser

from gusset.errors import GussetError

_get_env_vars = BUILDFileEnvVarExtractor.get_env_vars
_parse = Parser.parse


def _get_env_vars_or_explain(file: FileContent) -> Sequence[str]:
    try:
        file.content.decode()
        return _get_env_vars(file)
    except SyntaxError as error:
        fix = "Save it as UTF-8." if "null bytes" in error.msg else "Correct it."
        if "invalid character" in error.msg or "non-printable" in error.msg:
            fix = "Retype it: quotes, dashes and spaces outside strings must be plain ASCII."
        raise GussetError(f"{file.path}:{error.lineno or 1}: {error.msg}. {fix}") from None
    except ValueError as error:
        raise GussetError(f"{file.path} is not UTF-8 text ({error}). Save it as UTF-8.") from None


def _parse_without_bom(parser: Parser, path: str, text: str, *rest: Any) -> Any:
    return _parse(parser, path, text.removeprefix("\ufeff"), *rest)


def apply() -> None:
    BUILDFileEnvVarExtractor.get_env_vars = staticmethod(_get_env_vars_or_explain)  # type: ignore[method-assign,assignment]
    Parser.parse = _parse_without_bom  # type: ignore[method-assign,assignment]
