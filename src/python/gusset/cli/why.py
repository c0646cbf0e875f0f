"""Show the chains of requirements that bring a package into each stack, and its size."""

import difflib
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from gusset.errors import GussetError
from gusset.files import size_text
from gusset.model import codec
from gusset.model.platforms import host_platform
from gusset.model.queries import Reasons, WhyInputs
from gusset.model.stacks.pins import name_of
from gusset.pants_program import pants_of

_CHAINS_SHOWN = 10


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("package", metavar="PACKAGE", help="its name on the index, such as nvidia-cudnn-cu12")
    add("--stack", action="append", default=[], help="only this stack, by name or address")
    add("--all", action="store_true", help=f"not just the {_CHAINS_SHOWN} shortest of each stack")
    parser.set_defaults(run=_why)


def _lines(reasons: Reasons, *, everything: bool) -> Iterator[str]:
    package, size, chains = reasons.package, reasons.size, reasons.chains
    platform = "" if reasons.platform == host_platform().name else f" ({reasons.platform})"
    measured = f"size unknown: {size.problem}"
    if size.bytes is not None:
        measured = f"{size_text(size.bytes)} {'sdist' if package.needs_build else 'wheel'}"
    yield f"{reasons.stack}{platform}: {package}, {measured}"
    for chain in chains if everything else chains[:_CHAINS_SHOWN]:
        text = " -> ".join(chain.names) if chain.names[1:] else f"{package.name} is required itself"
        yield f"  {text}{' (for tests)' if chain.for_tests else ''}"
    if not everything and (more := len(chains[_CHAINS_SHOWN:])):
        yield f"  and {more} more, which --all shows"


def _unknown(name: str, inputs: WhyInputs) -> GussetError:
    containing = [known for known in inputs.names if name and name in known]
    close = list(dict.fromkeys([*difflib.get_close_matches(name, inputs.names), *containing]))
    advice = "Give its name on the index, which may differ from the name that you import."
    if close:
        advice = f"Did you mean {' or '.join(map(repr, close[:3]))}?"
    return GussetError(f"No stack has a package {name!r}. {advice}")


def _why(root: Path, options: Namespace) -> int:
    name = name_of(options.package)
    flags = (f"--package={name}", f"--stacks={options.stack!r}")
    done = subprocess.run([pants_of(root), "gusset-why", *flags], stdout=subprocess.PIPE)
    if done.returncode:
        raise GussetError("Pants could not read the stacks, and says why above.")
    inputs = codec.loads(WhyInputs, done.stdout)
    for reasons in inputs.reasons:
        print(*_lines(reasons, everything=options.all), sep="\n")
    kept_out = {stack: cause for stack, cause in inputs.lacking if cause}
    for stack, cause in kept_out.items():
        print(f"{stack}: no {name}, because {cause}")
    others = [stack for stack, cause in inputs.lacking if not cause]
    if others and (inputs.reasons or kept_out or inputs.unreadable):
        print(f"Not in {', '.join(others)}.")
    for error in inputs.unreadable:
        print(f"gusset: {error}", file=sys.stderr)
    if not (inputs.reasons or kept_out or inputs.unreadable):
        raise _unknown(name, inputs)
    return 1 if inputs.unreadable else 0
