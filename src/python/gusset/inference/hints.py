"""Naming the fix when a failure or a skip tells of something that the test was not given."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from gusset.model.execution.findings import Lookups
from gusset.model.stacks.stack import Stack
from gusset.vendors.registry import DEVICE_VENDORS

_MODULE = re.compile(r"(?:Error|python[\d.]*): No module named '?([\w.]+)")
_TOP_OF_A_PATH = re.compile(r".*/(site-packages|repository|pants-sandbox-\w+)/")
_LIBRARY = re.compile(r"([\w.+-]+\.so[\d.]*): cannot open shared object file")
_PROGRAM = re.compile(r"(?:sh: (?:line )?(?:\d+: )?)([\w.+-]+): (?:command )?not found")
_NETWORK = re.compile(
    r"(?i)name resolution|name or service not known|network is unreachable|could not resolve host"
)
_PATH = re.compile(r"(?<=')/[^']+(?=')|(?<![\w./:>-])/[^\s'\"`:,;)\]]+")
_ABSENT = re.compile(r"(?i)no such file|not found|exist|is_?(file|dir)|can.?t open|cannot open")
_ITS_OWN = re.compile(r"/(gusset|opt/venv|opt/python|proc|dev|tmp/pytest-of-\w+)(/.*)?|/\w*/?")
_OF_THE_SYSTEM = ("/usr/", "/etc/", "/bin/", "/sbin/", "/lib")
_ADD_A_PACKAGE = "./pants tailor :: adds the Debian package that has it to `system_packages`"


@dataclass(frozen=True)
class Hint:
    text: str
    lacked: str = ""  # The program or library that a Debian package could supply.


def import_hints(text: str, lookups: Lookups, stack: Stack) -> Iterator[Hint]:
    """Name the modules that the stack lacks. One within a package of the repository's is not."""
    importers = dict(note.split(" ", 1) for note in lookups.failed_imports)
    for module in dict.fromkeys([*importers, *_MODULE.findall(text)]):
        stem = f"/{module.replace('.', '/')}"
        if "." in module and any(f"/{path}".endswith(stem) for path in lookups.imports):
            continue
        origin = _TOP_OF_A_PATH.sub("", importers.get(module, "It"))
        parent = module.rpartition(".")[0]
        fix = (
            f"It has {parent}. Add a version or a package that has the rest"
            if parent
            else "Add its package"
        )
        yield Hint(
            f"{origin} imports {module}, but the stack {stack.address} does not provide {module}.\n"
            f"{fix} to {stack.place_for_requirements}, then run {stack.lock_command}"
        )


def git_hints(text: str, lookups: Lookups) -> Iterator[Hint]:
    if ".git" in (*lookups.paths, *lookups.globs) and re.search(r"\.git\b", text):
        yield Hint("A test has no .git. To find the repository's top, look for a tracked file.")


def hub_hints(text: str) -> Iterator[Hint]:
    if re.search("OfflineModeIsEnabled|offline mode is enabled", text):
        yield Hint(
            "The Hub is offline, as a `huggingface_repo` makes it, so only pinned files load.\n"
            "Check that its `repo` is spelt as in the code, and that `files` has them. For "
            "`local_dir=` and `list_repo_files`, use the directory that `snapshot_download(REPO)` "
            "returns. Give diffusers `local_files_only=True`."
        )


def sandbox_hints(
    text: str, lookups: Lookups, build_root: str, *, has_network: bool, is_skip: bool = False
) -> Iterator[Hint]:
    """`text` is what the failures said, or the reasons for the skips."""
    words = set(re.findall(r"[\w+-]+(?:\.[\w+-]+)*", re.sub(r"(?i)(such|object) file", "", text)))
    for name in sorted(words.intersection(lookups.programs).union(_PROGRAM.findall(text))):
        yield Hint(f"The sandbox has no program `{name}`. {_ADD_A_PACKAGE}.", name)
    sought = (name for name in lookups.libraries if words & {name, name.removeprefix("lib")})
    for name in sorted({*_LIBRARY.findall(text), *sought}):
        if advice := next(filter(None, (v.library_advice(name) for v in DEVICE_VENDORS)), None):
            yield Hint(f"The sandbox has no {name}. {advice}.")
        else:
            message = f"The sandbox has no {name}. {_ADD_A_PACKAGE}. Your image needs it too."
            yield Hint(message, name)
    if not has_network:
        yield from map(Hint, _about_the_network(text, lookups.hosts))
    lines = [line for line in text.splitlines() if is_skip or _ABSENT.search(line)]
    for path in sorted({path for line in lines for path in _PATH.findall(line)})[:20]:
        if not _ITS_OWN.fullmatch(path) and os.path.exists(path):
            yield from _about_a_path(path, text, build_root, is_skip=is_skip)
    if "Read-only file system" in text:
        yield Hint(
            "In the sandbox, the system, the stack and pinned downloads are read-only. Use "
            "`tmp_path`, or set sandbox=False."
        )
    if "Invalid cross-device link" in text:
        yield Hint(
            "In the sandbox, the sources, /tmp and the home are separate mounts. Use "
            "`shutil.move`, or set sandbox=False."
        )


def _about_the_network(text: str, hosts: tuple[str, ...]) -> Iterator[str]:
    is_named = any(host in text for host in hosts) or (
        hosts and re.search("(?i)network|offline|internet", text)
    )
    if not (is_named or _NETWORK.search(text)):
        if re.search(r"(?i)connection ?refused|failed to connect", text):
            yield (
                "The sandbox has its own localhost. For a server on this machine, set network=True."
            )
    elif any("huggingface" in host for host in hosts):
        yield (
            "The sandbox has no network. Pin the model with a `huggingface_repo` in the test's "
            "`dependencies`, or set network=True."
        )
    else:
        tried = f", and the test tried {', '.join(hosts[:3])}" if hosts else ""
        yield (
            f"The sandbox has no network{tried}. Set network=True, or pin what it downloads with a "
            "`remote_file`."
        )


def _about_a_path(path: str, text: str, build_root: str, *, is_skip: bool) -> Iterator[Hint]:
    absent = rf"directory: '{re.escape(path)}'|{re.escape(path)}: (No such|not found)"
    if f"{path}/".startswith(f"{build_root}/"):
        yield Hint(f"The sandbox hides the checkout, and so {path}. Find it from `__file__`.")
    elif not path.startswith(_OF_THE_SYSTEM):
        yield Hint(
            f"The sandbox hides {path}. To let the test see this machine, set sandbox=False."
        )
    elif is_skip or re.search(absent, text):
        yield Hint(f"The sandbox has no {path}. {_ADD_A_PACKAGE}. Or set sandbox=False.", path)
