"""Shared libraries from a real linker."""

import subprocess

from tests.support.tools import require
from tests.support.wheels import wheel

LOADER = """\
import ctypes, pathlib
value = ctypes.CDLL(str(pathlib.Path(__file__).with_name("libchain_a.so"))).chain_a()
"""


def chained_wheels(directory):
    """`chain_a` links `chain_b`, which links `chain_c`. `chain_a.value` is then 111.

    They find each other as NVIDIA's do, by `$ORIGIN` alone.
    """
    compiler = require("gcc")
    wheels, below = [], None
    for name, digit in (("chain_c", 100), ("chain_b", 10), ("chain_a", 1)):
        code = f"int {name}(void) {{ return {digit}; }}"
        flags = []
        if below:
            code = f"int {below}(void); int {name}(void) {{ return {digit} + {below}(); }}"
            flags = [f"-L{directory}", f"-l{below}", f"-Wl,-rpath,$ORIGIN/../{below}"]
        library = directory / f"lib{name}.so"
        command = [compiler, "-shared", "-fPIC", "-xc", "-", "-o", library, *flags]
        subprocess.run(command, input=code, text=True, check=True)
        files = {
            f"{name}/{library.name}": library.read_bytes(),
            f"{name}/__init__.py": LOADER if name == "chain_a" else "",
        }
        wheels.append(wheel(name, files=files, requires=[below] if below else []))
        below = name
    return wheels


def shared_object(directory, soname, *needed, flags=()):
    """The bytes of an empty library that needs others by these names."""
    command = [
        require("gcc"),
        "-shared",
        "-fPIC",
        "-xc",
        "/dev/null",
        "-xnone",
        "-Wl,--no-as-needed",
        *flags,
    ]
    for name, inputs in [*((name, ()) for name in needed), (soname, needed)]:
        subprocess.run(
            [*command, f"-Wl,-soname,{name}", "-o", name, *inputs], cwd=directory, check=True
        )
    return (directory / soname).read_bytes()
