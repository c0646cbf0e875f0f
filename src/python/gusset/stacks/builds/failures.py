"""Reading the log of a build that failed, for the lines and the cause that matter."""

import re

_LAST_LINES = 60
_ERRORS_SHOWN = 3
_LINES_OF_AN_ERROR = 4
_LONGEST_LINE = 240
# Of a traceback, only the project's own lines and the error say anything to its author.
_FRAMES_OF_TOOLS = re.compile(
    r'(?m)^Traceback \(most recent call last\):\n|^  File "(.*/lib/python3|<frozen).*\n(    .*\n)*'
)
# As gcc, nvcc, rustc and CMake write them.
_COMPILERS_ERROR = re.compile(
    r"(?m)^(\S+:\d+:(\d+:)? (fatal )?error: |\S+\(\d+\): (catastrophic )?error"
    r"|(nvcc|ptxas)\b.*\b(fatal|error) +:|error(\[E\d+\])?: .*\n +--> |CMake Error)"
    rf".*(\n( .*|\d+ +\|.*)){{0,{_LINES_OF_AN_ERROR - 1}}}"
)
_MISSING_PROGRAM = re.compile(
    r"(?m)(?:No such file or directory: '|[Pp]rogram '(?=\S+' not found)|not find compiler \""
    r"|command '(?=\S+' failed: No such))([a-z][\w+-]*)['\"]"
    r"|([a-z][\w+-]*): (?:command )?not found$|^make\S*: ([a-z][\w+-]*): No such file"
)
_OTHER_WORDS_FOR = {
    "nvcc": r"CUDA_HOME (environment variable is not set|does not exist)|No CMAKE_CUDA_COMPILER"
    r"|Failed to find nvcc",
    "cargo": r"can't find Rust compiler|No module named 'puccinialin'|Cargo, the Rust package",
}


def compilers_errors(log: str) -> list[str]:
    found = dict.fromkeys(match[0] for match in _COMPILERS_ERROR.finditer(log))
    return [_cut(line) for error in list(found)[:_ERRORS_SHOWN] for line in error.splitlines()]


def last_lines(log: str) -> list[str]:
    return [_cut(line) for line in _FRAMES_OF_TOOLS.sub("", log).splitlines()[-_LAST_LINES:]]


def missing_program(log: str) -> str:
    """Name the program for want of which a build ended, or return ""."""
    end = "\n".join(last_lines(log))
    for name, pattern in _OTHER_WORDS_FOR.items():
        if re.search(pattern, end):
            return name
    return "".join([(), *_MISSING_PROGRAM.findall(end)][-1])


def _cut(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..."
