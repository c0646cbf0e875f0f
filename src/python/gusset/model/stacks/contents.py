"""What each package of a stack provides. Locks do not say, so it is read from the wheels."""

from collections.abc import Iterable
from dataclasses import dataclass

from gusset.model.requests import Request
from gusset.model.stacks.pins import Environment


@dataclass(frozen=True)
class Provider:
    package: str
    # Its outermost regular packages and modules, such as `yaml` or `google.protobuf`.
    modules: tuple[str, ...]
    groups: tuple[str, ...] = ()  # Of its entry points.
    scripts: tuple[str, ...] = ()
    has_path_file: bool = False  # A .pth file acts whenever Python starts.

    def provides(self, module: str) -> bool:
        """Say whether the package has that module, a part of it, or its parent package."""
        return any(_is_part_of(module, own) or _is_part_of(own, module) for own in self.modules)


@dataclass(frozen=True)
class Clash:
    """Two packages that install different files at one path."""

    packages: tuple[str, str]
    message: str


@dataclass(frozen=True)
class Contents:
    providers: tuple[Provider, ...] = ()
    clashes: tuple[Clash, ...] = ()

    def providing(self, module: str) -> list[str]:
        return [each.package for each in self.providers if each.provides(module)]

    def hidden_by(self, modules: Iterable[str]) -> list[tuple[str, str]]:
        """Pair each of these first-party modules with the stack's package that it would shadow."""
        ours = set(modules)
        return sorted(
            {
                (name, provider.package)
                for provider in self.providers
                for module in provider.modules
                for name in ours.intersection(prefixes(module))
            }
        )

    def hiding(self, modules: Iterable[str]) -> list[tuple[str, str]]:
        """Pair each of these modules with a package that shadows its namespace directory."""
        theirs = {module: each.package for each in self.providers for module in each.modules}
        return sorted(
            (module, theirs[name])
            for module in modules
            for name in prefixes(module)[1:]
            if name in theirs
        )


@dataclass(frozen=True)
class ContentsRequest(Request[Contents]):
    handler = "stacks.listings:list_contents"

    environment: Environment


def _is_part_of(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")


def prefixes(module: str) -> list[str]:
    """List a module's name, and then that of each package around it."""
    parts = module.split(".")
    return [".".join(parts[:end]) for end in range(len(parts), 0, -1)]


def outermost_modules(paths: Iterable[str]) -> set[str]:
    """Name the outermost regular packages and modules among some paths from `sys.path`.

    A directory with no code is named by its first two parts.
    """
    files = set(paths)
    found = set()
    for path in files:
        *directories, name = path.split("/")
        depths = range(1, len(directories) + 1)
        regular = (n for n in depths if "/".join([*directories[:n], "__init__.py"]) in files)
        if depth := next(regular, 0):
            parts = directories[:depth]
        elif name.endswith((".py", ".pyc", ".so")):
            parts = [*directories, name.partition(".")[0]]
        else:
            parts = directories[:2]
        if parts and all(map(str.isidentifier, parts)):
            found.add(".".join(parts))
    return found
