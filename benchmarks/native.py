"""An extension of twenty C++ files: its first build beside pip's, and a build after one edit."""

from __future__ import annotations

import shutil
import statistics
import time

from harness import STORE, Checkout, median, row

SETUP = """\
import glob, setuptools
extension = setuptools.Extension("lab._native", sorted(glob.glob("csrc/*.cc")))
setuptools.setup(name="lab", version="1.0", packages=["lab"], ext_modules=[extension])
"""
# It takes seconds to compile, where a file that includes torch takes most of a minute.
SOURCE = (
    '#include <regex>\nbool f{0}(const char *s) {{ return regex_match(s, std::regex("{0}")); }}\n'
)
PACKAGE = ("./pants", "package", "//:lab")


def _adopt(repo: Checkout) -> None:
    gusset = repo.root.rename(repo.scratch / "gusset")
    files = {f"csrc/f{number}.cc": SOURCE.format(number) for number in range(20)}
    for name, text in {**files, "setup.py": SETUP, "lab/__init__.py": ""}.items():
        (repo.root / name).parent.mkdir(parents=True, exist_ok=True)
        (repo.root / name).write_text(text)
    repo.run(gusset / "gusset", "init", ".")
    repo.run("./pants", "generate-lockfiles")
    repo.commit()


def measure(repo: Checkout) -> None:
    """Build twenty C++ files, beside pip with the machine's g++, and again after one edit."""
    others = set(STORE.glob("v1/objects/*"))

    def after_editing(pattern: str) -> float:
        for path in repo.root.glob(pattern):
            path.write_text(f"{path.read_text()}int v{path.stem}_{time.time_ns()};\n")
        return repo.run(*PACKAGE)

    def with_pip() -> float:
        copy = repo.scratch / f"pip-{time.time_ns()}"
        repo.run("git", "clone", "-q", ".", copy)
        return repo.run(venv / "bin/pip", "wheel", f"--wheel-dir={copy}/dist", copy)

    _adopt(repo)
    repo.run(*PACKAGE)  # Installs the sandbox and the tools, as pip's compiler is installed.
    repo.run("./pants", "export", "--resolve=cpu")
    venv = repo.scratch / "venv"  # With the same Python, since its flags are the compiler's.
    repo.run("dist/export/python/virtualenvs/cpu/bin/python", "-m", "venv", venv)
    pairs = [(after_editing("csrc/*.cc"), with_pip()) for _ in range(3)]
    first, pip = map(statistics.median, zip(*pairs))
    again = median(lambda: after_editing("csrc/f7.cc"))
    row("A build of all twenty", first)
    row("The same by pip", pip)
    row("Gusset's time over pip's", first / pip, "times", at_most=1.2)
    row("A build after editing one", again)
    row("That is faster than the first by", first / again, "times", at_least=5)
    for directory in set(STORE.glob("v1/objects/*")) - others:
        shutil.rmtree(directory)
