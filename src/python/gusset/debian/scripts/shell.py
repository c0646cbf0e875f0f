"""Interpreting a parsed script."""

import io
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from gusset.debian.scripts import syntax
from gusset.debian.scripts.calls import PATH, Call, Output, Program
from gusset.debian.scripts.expansion import Expander
from gusset.debian.scripts.syntax import Command, Redirection, Unsupported

_NOT_FOUND = 127
_MAX_ROUNDS = 100_000
_CONFMODULE = "/usr/share/debconf/confmodule"


class _Jump(Exception):
    """One of `exit`, `return`, `break` and `continue`."""

    def __init__(self, kind: str, status: int) -> None:
        self.kind, self.status = kind, status


@dataclass
class Shell:
    call: Call  # Its directory, umask and streams are what the script's programs inherit.
    programs: Mapping[str, Program]
    answers: dict[str, str] = field(default_factory=dict)  # Debconf's, by question.
    variables: dict[str, str] = field(default_factory=dict)
    unsupported: list[str] = field(default_factory=list)
    _functions: dict[str, Command] = field(default_factory=dict)
    _shadowed: dict[str, str | None] = field(default_factory=dict)  # By the function's `local`.
    _exits_on_error: bool = False
    _in_condition: bool = False

    def run_script(self, text: str) -> int:
        self.variables |= {"PATH": PATH, "IFS": " \t\n", "?": "0", "$": "1"}
        self._exits_on_error = " -e" in text.partition("\n")[0]
        return self._run_to_exit(syntax.parse(text))

    def _run_to_exit(self, command: Command) -> int:
        try:
            return self._run(command)
        except _Jump as jump:
            return jump.status

    def _subshell(self, command: Command, **streams: Output) -> int:
        call = replace(self.call, arguments=list(self.call.arguments), **streams)  # type: ignore[arg-type]
        copy = replace(self, call=call, variables=dict(self.variables), _shadowed={})
        return copy._run_to_exit(command)

    @property
    def _expand(self) -> Expander:
        def names_in(directory: str) -> list[str]:
            return self.call.tree.names(self.call.path(directory))

        return Expander(self.variables, self.call.arguments, self._output_of, names_in)

    def _output_of(self, command: Command) -> str:
        output = Output()
        self.variables["?"] = str(self._subshell(command, stdout=output))
        return output.getvalue()

    def _run(self, command: Command) -> int:
        status = 0
        match command:
            case syntax.Simple():
                status = self._checked(self._simple(command))
            case syntax.Redirected(body, redirections):
                try:
                    with self._redirected(redirections):
                        status = self._run(body)
                except OSError:
                    status = self._checked(1)
            case syntax.Group(commands, subshell=True):
                status = self._checked(self._subshell(syntax.Group(commands)))
            case syntax.Group(commands):
                for part in commands:
                    status = self._run(part)
            case syntax.Pipeline([only], negated):
                status = int(self._succeeds(only) == negated)
            case syntax.Pipeline(commands, negated=True):
                status = int(self._succeeds(syntax.Pipeline(commands, negated=False)))
            case syntax.Pipeline(commands):
                status = self._checked(self._pipeline(commands))
            case syntax.AndOr(left, operator, right):
                goes_on = self._succeeds(left) == (operator == "&&")
                status = self._run(right) if goes_on else int(self.variables["?"])
            case syntax.If(condition, then, otherwise):
                status = self._run(then if self._succeeds(condition) else otherwise)
            case syntax.For() | syntax.While():
                status = self._loop(command)
            case syntax.Case(word, branches):
                text = self._expand.text(word)
                for patterns, body in branches:
                    if any(fnmatchcase(text, self._expand.pattern(glob)) for glob in patterns):
                        status = self._run(body)
                        break
            case syntax.Function(name, body):
                self._functions = self._functions | {name: body}
        self.variables["?"] = str(status)
        return status

    def _checked(self, status: int) -> int:
        if status and self._exits_on_error and not self._in_condition:
            raise _Jump("exit", status)
        return status

    def _succeeds(self, condition: Command) -> bool:
        before, self._in_condition = self._in_condition, True
        try:
            return self._run(condition) == 0
        finally:
            self._in_condition = before

    def _pipeline(self, commands: list[Command]) -> int:
        passed = Output(self.call.stdin.read())
        for command in commands[:-1]:
            stdin, passed = passed, Output()
            self._subshell(command, stdin=stdin, stdout=passed)
            self.call.stdout.incomplete |= passed.incomplete
            passed.seek(0)
        return self._subshell(commands[-1], stdin=passed)

    def _loop(self, loop: syntax.For | syntax.While) -> int:
        status = 0
        for _ in self._rounds(loop):
            try:
                status = self._run(loop.body)
            except _Jump as jump:
                if jump.kind == "break":
                    break
                if jump.kind != "continue":
                    raise
        return status

    def _rounds(self, loop: syntax.For | syntax.While) -> Iterator[None]:
        if isinstance(loop, syntax.For):
            for value in [text for word in loop.words for text in self._expand.fields(word)]:
                self.variables[loop.name] = value
                yield
            return
        for _ in range(_MAX_ROUNDS):
            if not self._succeeds(loop.condition):
                return
            yield
        raise Unsupported("a loop that does not end")

    @contextmanager
    def _redirected(self, redirections: list[Redirection]) -> Iterator[None]:
        call, tree = self.call, self.call.tree
        before, files = (call.stdin, call.stdout), {}
        try:
            for redirection in redirections:
                if redirection.descriptor >= 2:
                    continue
                text = self._expand.text(redirection.word)
                if "&" in redirection.operator or text.startswith("/dev/"):
                    if text != str(redirection.descriptor):
                        setattr(call, "stdout" if redirection.descriptor else "stdin", Output())
                elif "<" in redirection.operator:
                    is_file = redirection.operator == "<"
                    call.stdin = io.StringIO(tree.text(call.path(text)) if is_file else text)
                else:
                    path = call.path(text)
                    appends = redirection.operator == ">>" and tree.find(path)
                    kept = tree.text(path) if appends else ""
                    tree.write(path, kept, 0o666 & ~call.umask)
                    call.stdout = files[path, kept] = Output()
            yield
        finally:
            call.stdin, call.stdout = before
            for (path, kept), output in files.items():
                if kept or not output.incomplete:
                    tree.write(path, kept + output.getvalue())
                else:
                    tree.remove(path)

    def _simple(self, simple: syntax.Simple) -> int:
        words = [field for word in simple.words for field in self._expand.fields(word)]
        values = {}
        for name, word in simple.assignments:
            values[name] = self._expand.text(word)
            if not words:
                self.variables |= values
        if words:
            return self._execute(words[0], words[1:])
        parts = (part for _, word in simple.assignments for part in word)
        substitutes = any(isinstance(part, syntax.Substitution) for part in parts)
        return int(self.variables["?"]) if substitutes else 0

    def _execute(self, name: str, arguments: list[str]) -> int:
        if name in self._functions:
            return self._function(self._functions[name], arguments)
        call, short = replace(self.call, arguments=arguments), posixpath.basename(name)
        try:
            if (status := self._builtin(name, arguments)) is not None:
                return status
            if short in self.programs:
                return int(self.programs[short](call) is False)
            if not call.which(name):
                return _NOT_FOUND
            self.unsupported.append(short)
        except OSError:
            return 1
        except Unsupported as error:
            self.unsupported.append(f"{short} ({error})")
        except (ValueError, LookupError):  # Arguments that Gusset's version does not expect.
            self.unsupported.append(short)
        call.stdout.incomplete = True
        return 0

    def _function(self, body: Command, arguments: list[str]) -> int:
        before = self.call.arguments, self._shadowed
        self.call.arguments, self._shadowed = arguments, {}
        try:
            return self._run(body)
        except _Jump as jump:
            if jump.kind != "return":
                raise
            return self._checked(jump.status)
        finally:
            for name, value in self._shadowed.items():
                self.variables.pop(name, None)
                self.variables |= {} if value is None else {name: value}
            self.call.arguments, self._shadowed = before

    def _builtin(self, name: str, arguments: list[str]) -> int | None:
        """Run what acts on the shell itself. Return None for any other name."""
        call, variables = self.call, self.variables
        match [name, *arguments]:
            case ["exit" | "return", *status]:
                raise _Jump(name, int([*status, variables["?"]][0]))
            case ["break" | "continue"]:
                raise _Jump(name, 0)
            case ["set", "--", *rest]:
                call.arguments = rest
            case ["set", first, *_] if first[:1] not in "-+":
                call.arguments = arguments
            case ["set", flags, *_] if "e" in flags:
                self._exits_on_error = flags[0] == "-"
            case ["shift", *count]:
                call.arguments = call.arguments[int([*count, "1"][0]) :]
            case ["local" | "export" | "readonly", *_]:
                for variable, equals, value in (word.partition("=") for word in arguments):
                    if name == "local":
                        self._shadowed.setdefault(variable, variables.get(variable))
                    variables |= {variable: value} if equals else {}
            case ["unset", *_]:
                for variable in arguments:
                    variables.pop(variable, None)
            case ["read", *_]:
                names, line = [word for word in arguments if word != "-r"], call.stdin.readline()
                values = line.strip().split(maxsplit=len(names) - 1)
                variables |= dict.fromkeys(names, "") | dict(zip(names, values))
                return int(not line)
            case ["cd", directory]:
                call.directory = f"/{call.tree.get(call.path(directory)).path}"
            case ["umask", mask]:
                call.umask = int(mask, 8)
            case ["eval", *_]:
                return self._run(syntax.parse(" ".join(arguments)))
            case ["." | "source", path] if path != _CONFMODULE:
                return self._function(syntax.parse(call.tree.text(call.path(path))), call.arguments)
            case ["command", "-v", program] | ["which" | "type", program]:
                found = program if program in self._functions else call.which(program)
                call.stdout.write(f"{found}\n" if found else "")
                return int(not found)
            case ["command" | "exec", program, *rest]:
                return self._execute(program, rest)
            case ["db_get", question]:
                variables["RET"] = self.answers.get(question, "")
            case ["db_set", question, *answer]:
                self.answers[question] = " ".join(answer)
            case ["." | "source" | "set" | "trap" | "exec", *_]:
                pass
            case _:
                return 0 if name.startswith("db_") else None
        return 0
