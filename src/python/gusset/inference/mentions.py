"""The modules and files that a text names.

This reads patterns, not a syntax tree: it runs on Pants's Python, which cannot parse newer ones. A
name counts only if the repository has such a module or file, and one too many costs only a rerun.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

CONFIGURATION = re.compile(r"\.(ya?ml|json|jsonnet|toml|ini|cfg|gin|conf|sh)$")
_TOKEN = re.compile(
    r"""#[^\n]*|"{3}(?:[^\\]|\\.)*?"{3}|'{3}(?:[^\\]|\\.)*?'{3}"""
    r"""|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'""",
    re.DOTALL,
)
_NAME = r"[^\W\d]\w*"
_DOTTED = re.compile(rf"(?<![\w./-]){_NAME}(?:(?:\.{_NAME})+|(?=:{_NAME}))")
_AFTER_A_FLAG = re.compile(rf"(?:(?<!\S)-[mp]|\bimport)\s+({_NAME}(?:\s*,\s*{_NAME})*)")
_SCRIPT = re.compile(r"\bpython[\d.]*\s+(?:-\w\s+)*\S*?(\w+(?:/\w+)*)\.py\b")
_FROM = re.compile(r"\bfrom\s+([\w.]+)\s+import\s+\(?([\w, ]+)")
_PREFIX = re.compile(rf"({_NAME}(?:\.{_NAME})*)\.(?:$|\w*(?:_$|[{{%]))")
_FILE_NAME = re.compile(
    r".*\.(py|ya?ml|jsonl?|toml|ini|cfg|gin|txt|csv|md|log|pth?|np[yz]|pkl|bin)"
)
_PATH = re.compile(r"[\w./*{}@+-]*\w[\w./*{}@+-]*")
_JOINED = re.compile(r"""["'] / f?["']""")

_IMPORTS_BY_NAME = re.compile(
    r"""import_module|__import__|find_spec|run_module|pytest_plugins|resolve_name|["']-m["']"""
    r"|resources|get_data"
)
_IMPORTS_ANY = re.compile(
    r"""iter_modules|walk_packages|(?:import_module|__import__)\((?!\s*["']\w[\w.]*["']\s*[,)])"""
)
_OF_ITS_OWN_PACKAGE = re.compile(r"(?<![.\w])(__path__|__package__|__file__)|[({,] ?__name__[},) ]")
_PACKAGE_OBJECT = re.compile(rf"({_NAME})\.__(?:path|name|file)__")
_RESOURCES = re.compile(r"resources\b|get_data\(")
_WALKS = re.compile(r"\b(?:rglob|walk|iterdir|listdir|scandir)\(|\*\*?/")
_ABOUT_PATHS = re.compile(r"(?i)path|dir|file|folder|root|glob|open|walk|join| / ")


@dataclass(frozen=True)
class Mentions:
    modules: frozenset[str] = frozenset()  # Each may end in an attribute.
    # Packages of which it may import any module. "." is its own.
    packages: frozenset[str] = frozenset()
    # The same, by the last name under which it imported them.
    imported_packages: frozenset[str] = frozenset()
    paths: frozenset[str] = frozenset()  # From any directory above it.
    lists_python_files: bool = False
    walks: bool = False  # Through directories, whatever they hold.


def in_configuration(text: str) -> set[str]:
    """Find the modules that a configuration file, a command or a snippet of code may name."""
    names = {name for name in _DOTTED.findall(text) if not _FILE_NAME.fullmatch(name)}
    names.update(script.replace("/", ".") for script in _SCRIPT.findall(text))
    for listed in _AFTER_A_FLAG.findall(text):
        names.update(re.findall(_NAME, listed))
    for module, listed in _FROM.findall(text):
        names.update(f"{module}.{name}" for name in re.findall(_NAME, listed))
    return names


def in_python(text: str) -> Mentions:
    by_name, any_module = _IMPORTS_BY_NAME.search(text), _IMPORTS_ANY.search(text)
    modules, packages, paths = set[str](), set[str](), set[str]()
    lists_python_files = False
    for string, line in _strings(_JOINED.sub("/", text)):
        modules |= in_configuration(string)
        if by_name and string.isidentifier():
            modules.add(string)
        if any_module and (prefix := _PREFIX.match(string)):
            packages.add(prefix[1])
        if by_name and re.match(r"\.+[\w{]", string) and not _FILE_NAME.fullmatch(string):
            packages.add(".")
        words = _PATH.findall(string)
        alone = words == [string] and _ABOUT_PATHS.search(line)
        paths.update(
            _fixed_part(word) for word in words if alone or "/" in word or "." in word[:-1]
        )
        lists_python_files |= string.endswith("*.py") or string == ".py"
    if _RESOURCES.search(text):
        paths.update(name.replace(".", "/") for name in modules)
    if any_module and _OF_ITS_OWN_PACKAGE.search(text):
        packages.add(".")
    return Mentions(
        frozenset(modules),
        frozenset(packages),
        frozenset(_PACKAGE_OBJECT.findall(text) if any_module else ()),
        frozenset(paths - {""}),
        lists_python_files,
        bool(_WALKS.search(text)),
    )


def _strings(text: str) -> Iterator[tuple[str, str]]:
    """Yield each string literal that is no docstring, with the code that stands around it."""
    for token in _TOKEN.finditer(text):
        literal, start = token[0], text.rfind("\n", 0, token.start()) + 1
        line = text[start : max(token.end(), text.find("\n", token.start()))][:1000]
        if literal.startswith("#") or "pants: no-infer-dep" in line:
            continue
        if literal[:3] in ('"""', "'''") and text[start : token.start()].strip() in ("", "r"):
            before = text[max(0, start - 200) : start].rstrip()
            if not before.endswith(tuple("(,=[{+")):
                continue
        if text[start : token.start()].strip() in ("", "f", "/"):  # The statement began earlier.
            line = text[max(0, start - 200) : start] + line
        yield literal.strip("\"'"), line


def _fixed_part(path: str) -> str:
    """Cut off a path's start, up to an unknown directory, and all from its first wildcard on."""
    parts = path.split("/")
    while parts and (parts[0] in ("", ".", "..") or "{" in parts[0]):
        del parts[0]
    end = next((n for n, part in enumerate(parts) if not re.fullmatch(r"[^*{}]+", part)), None)
    return "/".join(parts[:end])
