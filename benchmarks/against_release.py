"""What a warm run costs beyond the same run of the last release, side by side."""

from __future__ import annotations

import statistics
import subprocess
from collections.abc import Callable, Sequence

from harness import REPOSITORY, Checkout, checkout, row
from monorepo import generate

RELEASE = "3f654d6"
TEST = ("./pants", "test")
EDITED = "tests/part0/test_0.py"
# Only the cache's answer matters for the other 4,999, and running them would take over an hour.
CANNED = f"""
_START = r'''[ "${{1%_tests:run}}" = "$1" ] || [ -e {EDITED} ] || {{
  xml='<testsuites><testsuite><testcase/></testsuite></testsuites>'
  field() {{ command -p grep -Po "$1" .gusset/request.json; }}
  if report=$(field '"report": "\\K[^"]*'); then  # As released.
    echo "$xml" >"$report"
    echo '{{"status": 0}}' >.gusset/result.json
  else
    session='{{"ran": '$(field '"files": \\K[^]]*]')'}}'
    attempt='{{"status": 0, "report": "'$xml'", "session": '$session'}}'
    echo '{{"attempts": ['"$attempt"']}}' >.gusset/result.json
  fi
  exit
}}; ''' + _START
"""


def compare(
    name: str, repos: Sequence[Checkout], measure: Callable[[Checkout], float], allowed: float
) -> None:
    """In turns, so that a slow minute of the machine's is slow for both."""
    _, *rounds = ([measure(repo) for repo in repos] for _ in range(8))
    released, now = map(statistics.median, zip(*rounds))
    row(f"{name}: {released:.2f} s as released, and now more by", now - released, at_most=allowed)


def after_editing(path: str, *command: str) -> Callable[[Checkout], float]:
    def measure(repo: Checkout) -> float:
        repo.edit(path)
        return repo.run(*command)

    return measure


def _small(repos: Sequence[Checkout]) -> None:
    for stack in ("jax-cpu", "torch-cuda"):
        path = f"tests/{stack}/test_it.py"
        for repo in repos:
            (repo.root / path).parent.mkdir()
            (repo.root / path).write_text("import numpy\n\n\ndef test_it():\n    pass\n")
            declared = f'accelerator_tests(stacks=["3rdparty:{stack}"])\n'
            (repo.root / path).with_name("BUILD").write_text(declared)
        compare(f"An edited test on {stack}", repos, after_editing(path, *TEST, path), 0.2)
    some = [f"tests/gusset/{name}:" for name in ("testing", "reports", "processes")]
    compare("An unchanged run", repos, lambda repo: repo.run(*TEST, *some), 0.2)


def _large(repos: Sequence[Checkout]) -> None:
    for repo in repos:
        repo.environ["PANTS_PANTSD_MAX_MEMORY_USAGE"] = "16GiB"
        with (repo.root / "src/python/gusset/backend/processes.py").open("a") as file:
            file.write(CANNED)
        generate(repo, 5000)
        repo.commit()
        repo.run(*TEST, "::")
    compare("5,000 files, unchanged", repos, lambda repo: repo.run(*TEST, "::"), 1)
    for command in ((*TEST, EDITED), ("./pants", "--changed-since=HEAD", "test"), (*TEST, "::")):
        name = f"5,000 files, after an edit, `{' '.join(command)}`"
        compare(name, repos, after_editing(EDITED, *command), 1)


def beside_the_release(repo: Checkout, part: Callable[[Sequence[Checkout]], None]) -> None:
    with checkout() as released:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=REPOSITORY)
        subprocess.run(["find", released.root, "-mindepth", "1", "-delete"], check=True)
        subprocess.run(["tar", "-xC", released.root], input=archive, check=True)
        part([released, repo])


def measure(repo: Checkout) -> None:
    """An unchanged run and an edited test, beside the last release"""
    beside_the_release(repo, _small)


def measure_at_scale(repo: Checkout) -> None:
    """The same with 5,000 test files"""
    beside_the_release(repo, _large)
