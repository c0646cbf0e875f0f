"""A scratch repository with the real launcher, Pants and backend."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import textwrap
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from gusset.model.stacks.stack import Lockable
from tests.support.stores import OUTER, lend_debian, seeded_store
from tests.support.toy_locks import plain_declarations

BASE = 'debian_base(name="base", platforms=["linux/amd64", "linux/arm64"])'
OTHER_PANTS = os.environ.get("GUSSET_TEST_PANTS", "")


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    output: str

    def outcome(self, address):
        """How the summary reports a test: "ran", "cached", "failed", "not run", or None."""
        line = re.search(rf"^[✓✕-] {re.escape(address)} (.*)", self.output, re.MULTILINE)
        if not line:
            return None
        if not line[1].startswith("succeeded"):
            return "failed" if line[1].startswith("failed") else "not run"
        return "cached" if re.search(r"\((memoized|cached)", line[1]) else "ran"


def copy_gusset(root):
    for directory in ("src/python/gusset", "3rdparty", "remote-cache", ".github"):
        shutil.copytree(directory, root / directory, ignore=shutil.ignore_patterns("BUILD*"))
    for file in ("gusset", "pants", "pants.toml"):
        shutil.copy(file, root)


def use_the_chosen_pants(root):
    """If GUSSET_TEST_PANTS names a Pants, make ./pants a script that starts it as it is."""
    if not OTHER_PANTS:
        return
    settings = (root / "pants.toml").read_text().replace('pants_version = "2.17.1"\n', "")
    if "pythonpath" not in settings:
        settings = settings.replace(
            "[GLOBAL]", '[GLOBAL]\npythonpath = ["%(buildroot)s/src/python"]'
        )
    (root / "pants.toml").write_text(settings)
    variables = 'NO_SCIE_WARNING=1 REMOTE_CACHE_TOKEN="${REMOTE_CACHE_TOKEN-}"'
    (root / "pants").write_text(f'#!/bin/sh\n{variables} exec {shlex.quote(OTHER_PANTS)} "$@"\n')


class Repo:
    """Each test writes under `toy/`, which is emptied in between. The daemon stays."""

    def __init__(self, directory):
        self.root = directory / "a repo é"
        copy_gusset(self.root)
        use_the_chosen_pants(self.root)
        self.store = seeded_store(directory / "a store")
        (self.store.root / "runtimes").mkdir()
        for runtime in (OUTER.root / "runtimes").iterdir():
            (self.store.root / "runtimes" / runtime.name).symlink_to(runtime)
        (directory / "bin").mkdir()
        self.bin = directory / "bin"
        self.home = directory / "home"
        self.environ = {
            **{k: v for k, v in os.environ.items() if not re.match("PYTHON|JAX|CUDA|ROCR|HIP", k)},
            "GUSSET_CACHE": str(self.store.root.parent),
            "GUSSET_LEASES": str(directory / "leases"),
            "HOME": str(self.home),
            "PATH": f"{self.bin}:{os.environ['PATH']}",
            "no_proxy": "127.0.0.1",
            "PANTS_COLORS": "false",
            "PANTS_GUSSET_SANDBOX": "off",
        }
        self._index, self._locks = None, {}
        self.write({".gitignore": "/.pants.d\n/.pids\n/dist\n/.pants.workdir*\n"})
        self.git("init", "-q")

    def reset(self, index):
        for directory in (self.root / "toy", self.root / "dist"):
            shutil.rmtree(directory, ignore_errors=True)
        # What an earlier test committed must not count as tracked.
        if (self.root / ".git").exists():
            self.git("rm", "-rqf", "--cached", "--ignore-unmatch", "toy")
        for program in self.bin.iterdir():
            program.unlink()
        # The machine's own GPUs, if it has any, must not change what these tests see.
        self.program("nvidia-smi", "echo 'No devices were found'; exit 6")
        self.environ["PANTS_GUSSET_INDEX_URL"] = index.url
        self._index = index

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(textwrap.dedent(text))

    def program(self, name, script):
        (self.bin / name).write_text(f"#!/bin/sh\n{textwrap.dedent(script)}\n")
        (self.bin / name).chmod(0o755)

    def git(self, *arguments):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        subprocess.run(["git", *identity, *arguments], cwd=self.root, check=True)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "A state", "--allow-empty")

    def pants(self, *arguments, **options):
        return self.run("./pants", *arguments, **options)

    def gusset(self, *arguments, **options):
        return self.run("./gusset", *arguments, **options)

    def start(self, *command, **variables):
        environ = {**self.environ, **variables}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.root, env=environ, **pipes)

    def cases(self):
        """From the JUnit reports of all runs with --report."""
        reports = (self.root / "dist/test/reports").glob("*.xml")
        return [case for path in reports for case in ElementTree.parse(path).iter("testcase")]

    def run(self, *command, fails=False, stdin="", **variables):
        done = subprocess.run(
            command,
            cwd=self.root,
            env={**self.environ, **variables},
            input=stdin,
            capture_output=True,
            text=True,
        )
        result = Result(done.returncode, done.stdout, done.stdout + done.stderr)
        assert bool(result.status) == fails, result.output
        assert "Traceback (most recent" not in result.output, result.output
        return result

    def lock(self, *names):
        """Lock toy stacks with the interpreter that the store has, so that none is downloaded.

        A first lock that Pants has made here before, from the same inputs, is only written again.
        """
        key = self._inputs_of_first_locks(names)
        if key in self._locks:
            result, files = self._locks[key]
            self.write(files)
            return result
        result = self._generate_locks(names)
        if key and result.output.count("Wrote lockfile") == len(names):
            paths = (path for name in names for path in self.root.glob(f"toy/locks/{name}/*"))
            files = {path.relative_to(self.root): path.read_text() for path in paths}
            self._locks[key] = result, files
        return result

    def _inputs_of_first_locks(self, names):
        """All that these locks would be made from, or None where that is not certain."""
        index = self._index
        if not index or self.environ.get("PANTS_GUSSET_INDEX_URL") != index.url:
            return None
        if ".tar.gz" in index.catalog():  # Locking may run an sdist's code.
            return None
        if any((self.root / "toy/locks" / name).exists() for name in names):
            return None
        paths = filter(Path.is_file, [*self.root.glob("BUILD*"), *self.root.glob("toy/**/BUILD*")])
        declared = plain_declarations({path: path.read_bytes() for path in paths})
        variables = {**self.environ, "PANTS_GUSSET_INDEX_URL": ""}
        settings = (self.root / "pants.toml").read_text()
        return declared and (names, declared, index.catalog(), settings, *variables.items())

    def _generate_locks(self, names):
        for name in names:
            directory = self.root / "toy/locks" / name
            directory.mkdir(parents=True, exist_ok=True)
            shutil.copy(Path("3rdparty/locks/gusset/python-linux-amd64.json"), directory)
        resolves = (f"--resolve={name}" for name in names)
        return self.pants("--gusset-keep-pins", "generate-lockfiles", *resolves)

    def declare(self, files, requirements=(), targets="accelerator_tests(stacks=[':cpu'])"):
        """A stack `toy:cpu` and some files below `toy/`, with targets for those that have none."""
        stack = (
            f"accelerator_stack(name='cpu', accelerator='cpu', requirements={list(requirements)})"
        )
        # Pants's cache outlives a test, so make each test's sources its own.
        unique = f"\n# {uuid.uuid4()}\n"
        self.write(
            {
                "toy/BUILD": f"{stack}\n{textwrap.dedent(targets)}",
                **{
                    f"toy/{n}": textwrap.dedent(t) + unique * ("test_" in n)
                    for n, t in files.items()
                },
            }
        )
        self.lock("cpu")
        self.pants("tailor", "toy::")

    def adopt(self, files, targets="", stack=""):
        """Commit a stack `toy:cpu`, BASE and some files below `toy/`, with targets and locks."""
        self.copy_base_lock()
        build = f"accelerator_stack(name='cpu', accelerator='cpu', {stack})\n{BASE}\n"
        self.write({"toy/BUILD": build + textwrap.dedent(targets)})
        self.write({f"toy/{name}": text for name, text in files.items()})
        self.lock("cpu")
        self.pants("tailor", "toy::")
        self.commit()

    def forget_projects(self):
        """Delete the tags and the locks that projects leave outside `toy/`."""
        self.run("sh", "-c", "git tag | xargs git tag -d")
        for lock in self.root.glob("3rdparty/locks/*"):
            if not Path("3rdparty/locks", lock.name).exists():
                shutil.rmtree(lock)

    def copy_base_lock(self):
        """Put the lock of BASE in `toy/`."""
        shutil.copytree("images/locks/base", self.root / "toy/locks/base")
        lend_debian(self.store, Lockable("images", "base"))

    def stop(self):
        for file in self.root.glob(".p*/**/pantsd/pid"):
            with suppress(ProcessLookupError):
                os.kill(int(file.read_text()), signal.SIGKILL)

    def project(self, files, fields="", requirements=(), stacks=("cpu",)):
        """Some files below `toy/`, and one BUILD file for them all, as `gusset init` writes it."""
        targets = [
            'python_project(name="lab", build=False)',
            f'accelerator_tests(name="tests", stacks={[f":{name}" for name in stacks]}, {fields})',
        ]
        for name in stacks:
            accelerator = "cuda13" if name == "cuda" else name
            settings = f"{accelerator=}, requirements={list(requirements)}, waive=['runtime']"
            targets.append(f"accelerator_stack({name=}, {settings})")
        self.write({"toy/BUILD": "\n".join(targets), "toy/pyproject.toml": ""})
        self.write({f"toy/{name}": text for name, text in files.items()})
        # Pants's cache outlives a test, so make each test's sources its own.
        with (self.root / "toy/conftest.py").open("a") as conftest:
            conftest.write(f"\n# {uuid.uuid4()}\n")
        self.lock(*stacks)

    def outcomes(self):
        """What the last run recorded, by each test's path in `toy/` and its parameters."""
        newest = max(self.root.glob("dist/results/*.json"), key=lambda p: p.stat().st_mtime_ns)
        records = json.loads(newest.read_text())["tests"]
        short = (re.sub(r"^toy/|:[^@]*|@stack=cpu$", "", each["target"]) for each in records)
        return dict(zip(short, (each["outcome"] for each in records)))
