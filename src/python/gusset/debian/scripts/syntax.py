"""Parsing the POSIX shell language."""

import re
from dataclasses import dataclass, field


class Unsupported(Exception):
    """A script does something that Gusset cannot reproduce. The message names it in a few words."""


@dataclass(frozen=True)
class Text:
    text: str
    quoted: bool


@dataclass(frozen=True)
class Parameter:
    name: str
    quoted: bool
    operator: str = ""
    operand: "Word" = ()


@dataclass(frozen=True)
class Substitution:
    body: "Command"
    quoted: bool


@dataclass(frozen=True)
class Arithmetic:
    expression: "Word"


Part = Text | Parameter | Substitution | Arithmetic
Word = tuple[Part, ...]


@dataclass
class Redirection:
    descriptor: int
    operator: str
    word: Word  # For a here-document, its body.


@dataclass(frozen=True)
class Simple:
    assignments: list[tuple[str, Word]] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)


@dataclass(frozen=True)
class Redirected:
    body: "Command"
    redirections: list[Redirection]


@dataclass(frozen=True)
class Group:
    commands: list["Command"]
    subshell: bool = False


@dataclass(frozen=True)
class Pipeline:
    commands: list["Command"]
    negated: bool


@dataclass(frozen=True)
class AndOr:
    left: "Command"
    operator: str
    right: "Command"


@dataclass(frozen=True)
class If:
    condition: "Command"
    then: "Command"
    otherwise: "Command"


@dataclass(frozen=True)
class For:
    name: str
    words: list[Word]
    body: "Command"


@dataclass(frozen=True)
class While:
    condition: "Command"
    body: "Command"


@dataclass(frozen=True)
class Case:
    word: Word
    branches: list[tuple[list[Word], "Command"]]


@dataclass(frozen=True)
class Function:
    name: str
    body: "Command"


Command = Simple | Redirected | Group | Pipeline | AndOr | If | For | While | Case | Function

_END = r"(?=[\s;&|()<>]|\Z)"
_CLOSERS = re.compile(rf"\Z|\)|;;|(then|elif|else|fi|do|done|esac|\}}){_END}")
_BLANKS = re.compile(r"([ \t]|\\\n)*(#.*)?")
_NAME = r"[A-Za-z_]\w*"
_WORD_ENDS = " \t\n;&|()<>"


def parse(text: str) -> Command:
    parser = _Parser(text)
    commands = parser.commands()
    parser.expect(r"\Z")
    return commands


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self._here_documents: list[tuple[Redirection, str]] = []

    def commands(self) -> Group:
        found = []
        while not _CLOSERS.match(self._text, self._skip_lines()):
            found.append(self._and_or())
            if not (self._token(r";(?!;)|(?=\n)") or _CLOSERS.match(self._text, self._at)):
                raise self._error()
        return Group(found)

    def expect(self, pattern: str) -> re.Match[str]:
        self._skip_lines()
        if found := self._token(pattern):
            return found
        raise self._error()

    def _error(self) -> Unsupported:
        return Unsupported(f"the syntax of line {self._text.count('\n', 0, self._at) + 1}")

    def _take(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        if found := re.compile(pattern).match(self._text, self._at):
            self._at = found.end()
        return found

    def _token(self, pattern: str) -> re.Match[str] | None:
        self._take(_BLANKS)
        return self._take(pattern)

    def _skip_lines(self) -> int:
        while self._token("\n"):
            for redirection, delimiter in self._here_documents:
                self._read_here_document(redirection, delimiter)
            self._here_documents = []
        return self._at

    def _read_here_document(self, redirection: Redirection, delimiter: str) -> None:
        bare = re.sub(r"""['"\\]""", "", delimiter)
        tabs = r"\t*" if redirection.operator == "<<-" else ""
        found = self._take(rf"(?ms)(.*?)^{tabs}{re.escape(bare)}$\n?")
        if not found:
            raise self._error()
        body = re.sub(rf"(?m)^{tabs}", "", found[1])
        literal = bare != delimiter
        redirection.word = (Text(body, True),) if literal else _Parser(body)._parts("", True)

    def _and_or(self) -> Command:
        command = self._pipeline()
        while operator := self._token(r"&&|\|\|"):
            self._skip_lines()
            command = AndOr(command, operator[0], self._pipeline())
        return command

    def _pipeline(self) -> Command:
        negated = bool(self._token(f"!{_END}"))
        commands = [self._command()]
        while self._token(r"\|(?!\|)"):
            self._skip_lines()
            commands.append(self._command())
        return Pipeline(commands, negated) if negated or commands[1:] else commands[0]

    def _command(self) -> Command:
        if function := self._token(rf"({_NAME})[ \t]*\([ \t]*\)"):
            self._skip_lines()
            return Function(function[1], self._command())
        redirections: list[Redirection] = []
        if opener := self._token(rf"\(|(if|for|while|until|case|\{{){_END}"):
            body = self._compound(opener[0])
            while self._redirection(redirections):
                pass
        else:
            body = self._simple(redirections)
        return Redirected(body, redirections) if redirections else body

    def _simple(self, redirections: list[Redirection]) -> Simple:
        simple = Simple()
        while True:
            if self._redirection(redirections):
                continue
            if not simple.words and (name := self._token(f"({_NAME})=")):
                simple.assignments.append((name[1], self._parts(_WORD_ENDS)))
            elif word := self._word():
                simple.words.append(word)
            elif simple.words or simple.assignments or redirections:
                return simple
            else:
                raise self._error()

    def _redirection(self, found: list[Redirection]) -> bool:
        start = self._token(r"(\d?)(<<-|<<|>>|>&|<&|<|>)")
        if not start:
            return False
        descriptor = int(start[1]) if start[1] else 0 if "<" in start[2] else 1
        found.append(Redirection(descriptor, start[2], self._word()))
        if start[2].startswith("<<"):
            self._here_documents.append((found[-1], self._text[start.end() : self._at].strip()))
        return True

    def _compound(self, opener: str) -> Command:
        match opener:
            case "(":
                return Group(self._until(r"\)").commands, subshell=True)
            case "{":
                return self._until(r"\}")
            case "if":
                return self._if()
            case "for":
                return self._for()
            case "case":
                return self._case()
        condition = Pipeline([self._until("do")], negated=opener == "until")
        return While(condition, self._until("done"))

    def _until(self, closer: str) -> Group:
        commands = self.commands()
        self.expect(closer)
        return commands

    def _if(self) -> If:
        condition, then = self._until("then"), self.commands()
        closer = self.expect("elif|else|fi")[0]
        if closer == "elif":
            return If(condition, then, self._if())
        return If(condition, then, self._until("fi") if closer == "else" else Group([]))

    def _for(self) -> For:
        name = self.expect(_NAME)[0]
        words: list[Word] = [(Parameter("@", True),)]
        if self._token(f"in{_END}"):
            words = list(iter(self._word, ()))
        self._token(";")
        self.expect("do")
        return For(name, words, self._until("done"))

    def _case(self) -> Case:
        case = Case(self._word(), [])
        self.expect("in")
        while self._skip_lines() and not self._token(f"esac{_END}"):
            self._token(r"\(")
            patterns = [self._word()]
            while self.expect(r"[|)]")[0] == "|":
                patterns.append(self._word())
            case.branches.append((patterns, self.commands()))
            self._token(";;")
        return case

    def _word(self) -> Word:
        self._take(_BLANKS)
        return self._parts(_WORD_ENDS)

    def _parts(self, ends: str, quoted: bool = False) -> Word:
        """Read up to one of the characters `ends`. `quoted` is for the inside of double quotes."""
        parts: list[Part] = []
        while self._at < len(self._text) and self._text[self._at] not in ends:
            if self._take(r"\\\n"):
                continue
            if escaped := self._take(rf"\\([$`\\{ends}])" if quoted else r"\\(.)"):
                parts.append(Text(escaped[1], True))
            elif not quoted and (single := self._take(r"'([^']*)'")):
                parts.append(Text(single[1], True))
            elif ends and self._take('"'):
                parts += self._parts('"', True) or [Text("", True)]
                self._close('"')
            elif expansion := self._expansion(quoted):
                parts.append(expansion)
            elif plain := self._take(rf"""(?s).[^\\'"`${re.escape(ends)}]*"""):
                parts.append(Text(plain[0], quoted))
        return tuple(parts)

    def _close(self, pattern: str) -> None:
        if not self._take(pattern):
            raise self._error()

    def _expansion(self, quoted: bool) -> Part | None:
        if old := self._take(r"(?s)`((?:\\.|[^`\\])*)`"):
            return Substitution(parse(re.sub(r"\\([$`\\])", r"\1", old[1])), quoted)
        if self._take(r"\$\(\("):
            expression = self._parts(")", True)
            self._close(r"\)\)")
            return Arithmetic(expression)
        if self._take(r"\$\("):
            return Substitution(self._until(r"\)"), quoted)
        if bare := self._take(rf"\$({_NAME}|[\d@*#?$])"):
            return Parameter(bare[1], quoted)
        if not self._take(r"\$\{"):
            return None
        start = self._take(rf"({_NAME}|\d+|[@*#?])(:?[-+=?]|##?|%%?|(?=\}}))")
        if not start:
            raise self._error()
        # Double quotes around the whole do not make a pattern literal.
        operand = self._parts("}", quoted and start[2][:1] not in "#%")
        self._close(r"\}")
        return Parameter(start[1], quoted, start[2], operand)
