"""One call of a program by a script."""

import getopt
import io
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field

from gusset.debian.scripts.syntax import Unsupported
from gusset.debian.tree import Tree

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Output(io.StringIO):
    # Whether a program that Gusset lacks wrote here. A file is then left out, not left empty.
    incomplete = False


@dataclass
class Call:
    tree: Tree
    package: str
    arguments: list[str] = field(default_factory=list)
    directory: str = "/"
    umask: int = 0o022
    stdin: io.StringIO = field(default_factory=io.StringIO)
    stdout: Output = field(default_factory=Output)

    def path(self, argument: str) -> str:
        if not argument:
            raise FileNotFoundError(argument)
        return posixpath.join(self.directory, argument)

    def options(self, short: str = "", long: str = "") -> tuple[dict[str, str], list[str]]:
        """Split the arguments as `getopt` does. The options' names come without their dashes."""
        try:
            options, operands = getopt.gnu_getopt(self.arguments, short, long.split())
        except getopt.GetoptError as error:
            raise Unsupported(f"option {error.opt}") from None
        return {name.lstrip("-"): value for name, value in options}, operands

    def print(self, line: object) -> None:
        print(line, file=self.stdout)

    def which(self, name: str) -> str | None:
        places = [self.path(name)] if "/" in name else [f"{d}/{name}" for d in PATH.split(":")]
        found = ((place, self.tree.find(place)) for place in places)
        return next((place for place, entry in found if entry and entry.mode & 0o111), None)


# It fails by returning False, or by raising OSError.
Program = Callable[[Call], bool | None]
