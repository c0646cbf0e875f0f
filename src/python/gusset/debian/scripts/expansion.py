"""Expanding a shell's words: parameters, substitutions, field splitting and wildcards."""

import glob
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from gusset.debian.scripts.syntax import (
    Arithmetic,
    Command,
    Parameter,
    Substitution,
    Text,
    Unsupported,
    Word,
)

_BLANKS = " \t\n"


@dataclass(frozen=True)
class Expander:
    variables: dict[str, str]
    arguments: list[str]
    output_of: Callable[[Command], str]
    names_in: Callable[[str], list[str]]  # Lists a directory.

    def text(self, word: Word) -> str:
        return "".join(piece.text if piece else " " for piece in self._pieces(word, split=False))

    def pattern(self, word: Word) -> str:
        return _pattern([piece for piece in self._pieces(word, split=False) if piece])

    def fields(self, word: Word) -> Iterator[str]:
        pieces: list[Text] = []
        for piece in [*self._pieces(word, split=True), None]:
            if piece:
                pieces.append(piece)
            elif pieces:
                wild = any(
                    re.search(r"[*?]|\[.+]", part.text) for part in pieces if not part.quoted
                )
                matches = self._matches(_pattern(pieces)) if wild else []
                yield from matches or ["".join(part.text for part in pieces)]
                pieces = []

    def _pieces(self, word: Word, split: bool) -> Iterator[Text | None]:
        """Yield the text of a word's parts, with None between fields."""
        for part in word:
            match part:
                case Text():
                    yield part
                case Arithmetic(expression):
                    yield Text(self._sum(self.text(expression)), True)
                case Substitution(body, quoted):
                    yield from self._split(self.output_of(body).rstrip("\n"), quoted, split)
                case Parameter("@", True, ""):
                    for number, argument in enumerate(self.arguments):
                        if number:
                            yield None
                        yield Text(argument, True)
                case Parameter():
                    yield from self._split(self._parameter(part), part.quoted, split)

    def _split(self, text: str, quoted: bool, split: bool) -> Iterator[Text | None]:
        separators = self.variables.get("IFS", _BLANKS)
        if quoted or not (split and separators):
            yield Text(text, quoted)
            return
        for number, field in enumerate(re.split(f"[{re.escape(separators)}]", text)):
            if number:
                yield None
            if field:
                yield Text(field, False)

    def _parameter(self, part: Parameter) -> str:
        positional = {str(number): argument for number, argument in enumerate(self.arguments, 1)}
        joined = dict.fromkeys("@*", " ".join(self.arguments))
        value = (self.variables | positional | joined | {"#": str(len(positional))}).get(part.name)
        text = value or ""
        is_set = bool(value) if part.operator.startswith(":") else value is not None
        match part.operator.lstrip(":"):
            case "-" | "=" if not is_set:
                text = self.text(part.operand)
                if "=" in part.operator:
                    self.variables[part.name] = text
            case "+":
                text = self.text(part.operand) if is_set else ""
            case "#" | "##" | "%" | "%%":
                text = _trim(text, part.operator, self.pattern(part.operand))
        return text

    def _sum(self, expression: str) -> str:
        terms = re.sub(r"[A-Za-z_]\w*", lambda name: self.variables.get(name[0], "0"), expression)
        if not re.fullmatch(r"\s*-?\d+(\s*[-+]\s*\d+)*\s*", terms):
            raise Unsupported("arithmetic")
        return str(sum(map(int, re.findall(r"[-+]?\d+", "".join(terms.split())))))

    def _matches(self, pattern: str) -> list[str]:
        found = ["/" if pattern.startswith("/") else ""]
        for step in filter(None, pattern.split("/")):
            found = [
                posixpath.join(directory, name)
                for directory in found
                for name in (".", "..", *self.names_in(directory or "."))
                if fnmatchcase(name, step) and (name[0] != "." or step[0] == ".")
            ]
        return found


def _pattern(pieces: list[Text]) -> str:
    return "".join(glob.escape(piece.text) if piece.quoted else piece.text for piece in pieces)


def _trim(text: str, operator: str, pattern: str) -> str:
    lengths = range(len(text) + 1)
    for length in reversed(lengths) if len(operator) == 2 else lengths:
        at = length if "#" in operator else len(text) - length
        cut, rest = (text[:at], text[at:]) if "#" in operator else (text[at:], text[:at])
        if fnmatchcase(cut, pattern):
            return rest
    return text
