"""Naming the field to set when a test lacked something that its sandbox hid."""

import os
import re
import shutil
from collections.abc import Iterator
from xml.etree import ElementTree

from gusset.model.findings import Lookups
from gusset.model.platforms import SYSTEM_PATH
from gusset.model.sandboxes import Sandbox

_LIBRARY = re.compile(r"([\w.+-]+\.so[\d.]*): cannot open shared object file")
_PROGRAM = re.compile(r"sh: (?:line )?(?:\d+: )?([\w.+-]+): (?:command )?not found")
_NETWORK = re.compile(
    r"(?i)name resolution|name or service not known|network is unreachable|could not resolve host"
)
_PATH = re.compile(r"(?<=')/[^']+(?=')|(?<![\w./:>-])/[^\s'\"`:,;)\]]+")
_ABSENT = re.compile(r"(?i)no such file|not found|not exist|can.?t open|cannot open|assert|error")
_ITS_OWN = re.compile(r"/(gusset|opt/venv|opt/python|proc|dev|tmp/pytest-of-\w+)(/.*)?|/\w*/?")
_OF_THE_SYSTEM = ("/usr/", "/etc/", "/bin/", "/sbin/", "/lib")
_ADD_A_PACKAGE = (
    "Add the Debian package that has it to the test's `system_packages`, then run ./pants "
    "generate-lockfiles --resolve=gusset-sandbox"
)


def hints(sandbox: Sandbox, lookups: Lookups, output: str, build_root: str) -> Iterator[str]:
    """Yield what this machine has, the test asked for, and the sandbox lacks."""
    # Libraries look for many programs that they can do without.
    names = {name for name in lookups.programs if shutil.which(name, path=SYSTEM_PATH)}
    names.update(name for name in lookups.programs if f"directory: '{name}'" in output)
    for name in sorted(names.union(_PROGRAM.findall(output))):
        yield f"The sandbox has no program `{name}`. {_ADD_A_PACKAGE}."
    sought = (name for name in lookups.libraries if name.removeprefix("lib") in output)
    for name in sorted({*_LIBRARY.findall(output), *sought}):
        yield f"The sandbox has no {name}. {_ADD_A_PACKAGE}. Your image needs it too."
    if not sandbox.network:
        yield from _network(lookups, output)
    lines = filter(_ABSENT.search, output.splitlines())
    for path in sorted({path for line in lines for path in _PATH.findall(line)})[:20]:
        if not _ITS_OWN.fullmatch(path) and os.path.exists(path):
            yield from _hidden(path, output, build_root)
    if "Read-only file system" in output:
        yield (
            "In the sandbox, the system, the stack and pinned downloads are read-only. Use "
            "`tmp_path`, or set sandbox=False."
        )
    if "Invalid cross-device link" in output:
        yield (
            "In the sandbox, the sources, /tmp and the home are separate mounts. Use "
            "`shutil.move`, or set sandbox=False."
        )


def for_skips(sandbox: Sandbox, lookups: Lookups, report: bytes, build_root: str) -> Iterator[str]:
    reasons = [each.get("message", "") for each in ElementTree.fromstring(report).iter("skipped")]
    absent = (f"{path}: not found" for reason in reasons for path in _PATH.findall(reason))
    return hints(sandbox, lookups, "\n".join([*reasons, *absent]), build_root)


def _network(lookups: Lookups, output: str) -> Iterator[str]:
    if any("huggingface" in host for host in lookups.hosts):
        yield (
            "The sandbox has no network. Pin the model with a `huggingface_repo` in the test's "
            "`dependencies`, or set network=True."
        )
    elif lookups.hosts or _NETWORK.search(output):
        tried = f", and the test tried {', '.join(lookups.hosts[:3])}" if lookups.hosts else ""
        yield (
            f"The sandbox has no network{tried}. Set network=True, or pin what it downloads with a "
            "`remote_file`."
        )
    elif re.search(r"(?i)connection ?refused|failed to connect", output):
        yield "The sandbox has its own localhost. For a server on this machine, set network=True."


def _hidden(path: str, output: str, build_root: str) -> Iterator[str]:
    if f"{path}/".startswith(f"{build_root}/"):
        yield (
            f"The sandbox hides the checkout, and so {path}. Put that file's target in the test's "
            "`dependencies`, and find it from `__file__`."
        )
    elif not path.startswith(_OF_THE_SYSTEM):
        yield f"The sandbox hides {path}. To let the test see this machine, set sandbox=False."
    elif re.search(
        rf"directory: '{re.escape(path)}'|{re.escape(path)}: (No such|not found)", output
    ):
        yield f"The sandbox has no {path}. {_ADD_A_PACKAGE}. Or set sandbox=False."
