"""Installing packages into a tree, in dpkg's steps."""

import posixpath
import re
import tarfile
from collections.abc import Iterator, Sequence

from gusset.debian import control, database, loader_cache
from gusset.debian.debs import Unpacked
from gusset.debian.scripts import dpkg
from gusset.debian.scripts.calls import Call
from gusset.debian.scripts.programs import PROGRAMS, REPLACED_SCRIPTS
from gusset.debian.scripts.shell import Shell
from gusset.debian.scripts.syntax import Unsupported
from gusset.debian.tree import Tree

_MERGED = ("bin", "sbin", "lib", "lib64")
# As in Debian's slim images. The manual's directories stay, since alternatives have links there.
_LEFT_OUT = re.compile(
    r"usr/share/((info|locale|lintian)/.+|man/.+\.gz|doc/[^/]+/(?!copyright$).+)"
)
# What packages' `config` scripts would answer, where that is not their template's default.
_ANSWERS = {"tzdata/Areas": "Etc", "tzdata/Zones/Etc": "UTC"}


class Installer:
    def __init__(self) -> None:
        self.tree = Tree()
        self.unreproduced: dict[str, list[str]] = {}  # What scripts did that was skipped.
        self._installed: list[Unpacked] = []

    def install(self, packages: Sequence[Unpacked]) -> None:
        new = list(_dependencies_first(packages))
        if self._installed:
            for package in new:
                self._run(package, "preinst", "install")
                self._unpack(package)
        else:
            self._bootstrap(new)
        for package in new:
            self._run(package, "postinst", "configure", "")
        paths = {f"/{entry.path}" for package in new for entry in package.files}
        for package in self._installed:
            if triggers := [trigger for _, trigger in package.interests() if trigger in paths]:
                self._run(package, "postinst", "triggered", " ".join(triggers))
        self._installed += new
        for name in self.tree.names("tmp"):
            self.tree.remove(f"tmp/{name}")
        loader_cache.write(self.tree)
        database.write(self.tree, self._installed, new)

    def _bootstrap(self, packages: list[Unpacked]) -> None:
        """Unpack everything before any script runs, as debootstrap does."""
        # It goes first, because it gives /tmp, /root and the like their modes.
        packages.sort(key=lambda package: package.name != "base-files")
        tops = {entry.path.removeprefix("usr/") for package in packages for entry in package.files}
        for name in (name for name in _MERGED if name in tops):
            self.tree.make_directories(f"usr/{name}")
            self.tree.link(name, f"usr/{name}")
        for package in packages:
            self._unpack(package)
        for package in sorted(packages, key=lambda package: package.name != "base-passwd"):
            self._run(package, "preinst", "install")

    def _unpack(self, package: Unpacked) -> None:
        tree, diversions = self.tree, dpkg.diversions(self.tree)
        for entry in package.files:
            path, diverter = diversions.get(f"/{entry.path}", (entry.path, ""))
            path = entry.path if diverter == package.name else path
            stays = entry.kind != tarfile.REGTYPE and tree.is_directory(path)
            if not (stays or _LEFT_OUT.fullmatch(entry.path)):
                tree.make_directories(posixpath.dirname(path))
                tree.put(path, entry)

    def _run(self, package: Unpacked, script: str, *arguments: str) -> None:
        call = Call(self.tree, package.name, list(arguments))
        if replacement := REPLACED_SCRIPTS.get((package.name, script)):
            replacement(call)
        elif script in package.control and (skipped := _interpret(package, script, call)):
            known = self.unreproduced.setdefault(package.name, [])
            known += [step for step in dict.fromkeys(skipped) if step not in known]


def _interpret(package: Unpacked, script: str, call: Call) -> list[str]:
    """Apply a script to the tree, and list what had to be skipped."""
    text = package.text(script)
    if not re.match(r"#! ?(/usr)?/bin/(ba|da)?sh\b", text):
        return [f"its {script}, which is not a shell script"]
    templates = control.paragraphs(package.text("templates").splitlines())
    answers = {template.get("Template", ""): template.get("Default", "") for template in templates}
    variables = {
        "DEBIAN_FRONTEND": "noninteractive",
        "DPKG_MAINTSCRIPT_PACKAGE": package.name,
        "DPKG_MAINTSCRIPT_ARCH": package.fields["Architecture"],
    }
    shell = Shell(call, PROGRAMS, answers | _ANSWERS, variables)
    try:
        failed = shell.run_script(text)
    except Unsupported as error:
        return [*shell.unsupported, f"{error} in its {script}"]
    return shell.unsupported + [f"the end of its {script}"] * bool(failed)


def _dependencies_first(packages: Sequence[Unpacked]) -> Iterator[Unpacked]:
    waiting = {package.name: package for package in packages}

    def visit(name: str) -> Iterator[Unpacked]:
        if package := waiting.pop(name, None):
            for field in ("Pre-Depends", "Depends"):
                for choices in control.relations(package.fields.get(field, "")):
                    for choice in choices:
                        yield from visit(choice)
            yield package

    for name in sorted(waiting):
        yield from visit(name)
