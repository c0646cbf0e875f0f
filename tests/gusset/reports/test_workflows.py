"""The workflows in .github. Only GitHub can run them whole, so their scripts run alone."""

import re
import subprocess
import textwrap
from pathlib import Path

import pytest
import yaml
from rattler.package_streaming import extract

from gusset.adoption import workflows
from gusset.images.registry import credentials
from gusset.model.references import Reference
from gusset.model.stacks.pins import CondaPackage
from gusset.store.network.machine import Machine
from tests.support.stores import outer_context

ACTIONLINT = CondaPackage(
    "actionlint",
    "1.7.12",
    "linux-64/actionlint-1.7.12-h8bc977c_0.conda",
    "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
)
WORKFLOWS = sorted(Path(".github/workflows").glob("*.yml"))
HOSTILE = """a'b"$(touch${IFS}owned);`touch${IFS}owned`*"""
CACHE = "PANTS_CONFIG_FILES=+['remote-cache/ci.toml']"
READING = ("REMOTE_CACHE_READ_TOKEN", "HF_READ_TOKEN")
SECRETS = (*READING, "REMOTE_CACHE_TOKEN", "HF_TOKEN", "REGISTRY_PASSWORD", "BUMP_TOKEN")


def scripts(path):
    found = re.findall(r"(?m)^( +)(?:- )?run: (?:\|\n((?:\1 .*\n)+)|(.*))", path.read_text())
    return [textwrap.dedent(block or line) for _, block, line in found]


def job(workflow, name):
    return yaml.safe_load(Path(f".github/workflows/{workflow}.yml").read_text())["jobs"][name]


@pytest.fixture
def run(tmp_path):
    """Runs a job's main step. Gusset and Pants only print their arguments and variables."""
    for program in ("gusset", "pants", "docker", "git"):
        script = 'printf "%s\\n" "$@"' + "; env" * (program in ("gusset", "pants"))
        (tmp_path / program).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / program).chmod(0o755)
    (tmp_path / "dist/bump").mkdir(parents=True)
    (tmp_path / "dist/bump/description.md").touch()

    def run_step(workflow, name, secrets=(), **variables):
        (step,) = (step for step in job(workflow, name)["steps"] if "env" in step)
        environ = {"PATH": f"{tmp_path}:/usr/bin:/bin", "GITHUB_STEP_SUMMARY": "summary"}
        for variable, expression in step["env"].items():
            named = re.findall(r"secrets\.(\w+)", expression)
            environ[variable] = next((f"<{secret}>" for secret in named if secret in secrets), "")
        command = ["bash", "-ec", step["run"]]
        output = subprocess.check_output(command, cwd=tmp_path, env=environ | variables, text=True)
        return output.splitlines()

    return run_step


def test_actionlint_accepts_them(tmp_path):
    archive = tmp_path / "actionlint.conda"
    archive.symlink_to(outer_context().conda_package(ACTIONLINT))
    extract(archive, tmp_path / "tool")
    assert len(WORKFLOWS) == 6
    done = subprocess.run(
        [tmp_path / "tool/bin/actionlint", *WORKFLOWS], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr

    root, theirs = tmp_path / "theirs", ".github/workflows/gusset-tests.yaml"
    subprocess.run(["git", "init", "-q", "--initial-branch=trunk", root], check=True)
    (root / theirs).parent.mkdir(parents=True)
    (root / theirs).touch()
    written = workflows.files(root)
    for path, content in written.items():
        assert path.split("/")[2].startswith("gusset2-")
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content)
    assert b"branches: [trunk]" in written[".github/workflows/gusset2-publish.yml"]
    assert not workflows.files(root)
    # It checks too that each workflow and action that they use is there.
    command = [tmp_path / "tool/bin/actionlint", *(path for path in written if "workflows" in path)]
    subprocess.run(command, cwd=root, check=True)


@pytest.mark.parametrize("path", sorted(Path(".github").rglob("*.yml")), ids=str)
def test_actions_are_pinned_and_no_script_has_an_expression(path):
    for action in re.findall(r"uses: (\S+)", path.read_text()):
        assert re.fullmatch(r"\./.*|[\w/-]+@[0-9a-f]{40}", action)
    assert len(scripts(path)) == len(re.findall(r"\brun: (?!\{|true)", path.read_text()))
    assert "${{" not in "".join(scripts(path))


@pytest.mark.parametrize(("workflow", "name"), [("tests", "lane"), ("publish", "publish")])
def test_overrides_arrive_as_single_arguments(run, tmp_path, workflow, name):
    def overrides(**variables):
        return [line for line in run(workflow, name, **variables) if line.startswith("--gusset")]

    assert overrides() == []
    assert overrides(SOURCES=f"jax=URL#REF xla={HOSTILE}", BASE=f"x {HOSTILE}") == [
        "--gusset-source=jax=URL#REF",
        f"--gusset-source=xla={HOSTILE}",
        f"--gusset-base=x {HOSTILE}",
    ]
    assert not (tmp_path / "owned").exists()


def test_every_job_that_builds_has_the_history_and_no_token_of_gits():
    checkouts = {
        name: steps[0]["with"]
        for path in WORKFLOWS
        for name, declared in yaml.safe_load(path.read_text())["jobs"].items()
        for steps in [declared.get("steps", [])]
        if any(re.search(r"\./(pants|gusset (?!report))", step.get("run", "")) for step in steps)
    }
    whole = {"fetch-depth": 0, "persist-credentials": False}
    assert checkouts == dict.fromkeys(["backend", "bump", "publish", "plan", "lane"], whole)


@pytest.mark.parametrize(
    ("workflow", "name", "cache_token", "hub_token"),
    [
        ("tests", "lane", "REMOTE_CACHE_TOKEN", "HF_TOKEN"),
        ("publish", "publish", "REMOTE_CACHE_TOKEN", "HF_TOKEN"),
        ("nightly", "bump", *READING),
    ],
)
def test_a_job_gets_the_cache_and_the_hub_and_no_other_secret(
    run, workflow, name, cache_token, hub_token
):
    seen = run(workflow, name, SECRETS)
    tokens = {f"REMOTE_CACHE_TOKEN=<{cache_token}>", f"HF_TOKEN=<{hub_token}>"}
    assert {line for line in seen if "<" in line} == tokens
    assert CACHE in seen and CACHE not in run(workflow, name)
    assert ("PANTS_REMOTE_CACHE_WRITE=false" in seen) == (name == "bump")


def test_no_step_of_the_bump_can_write():
    bump = job("nightly", "bump")
    assert set(re.findall(r"(?:secrets|github)\.(\w+)", str(bump))) == set(READING)
    nightly = yaml.safe_load(Path(".github/workflows/nightly.yml").read_text())
    assert bump.get("permissions", nightly["permissions"]) == {"contents": "read"}


def test_a_credential_helper_serves_only_the_registry_to_publish_to(run, tmp_path):
    helper = tmp_path / "docker-credential-any"
    helper.write_text("""#!/bin/sh\necho '{"Username": "me", "Secret": "token"}'\n""")
    helper.chmod(0o755)
    docker = {"DOCKER_CONFIG": str(tmp_path / "config")}
    run("publish", "publish", REGISTRY="Ours.test:5000/Team", HELPER="any", **docker)
    environ = tuple({**docker, "PATH": str(tmp_path), "HOME": str(tmp_path)}.items())
    machine = Machine(environ, container_variables=environ)
    assert (
        credentials.find(machine, Reference.parse("ours.test:5000/team/a", "")).password == "token"
    )
    assert credentials.find(machine, Reference.parse("vendor.test/base", "")) is None


def test_the_standard_launcher_is_told_where_the_backend_is():
    steps = job("current-pants", "backend")["steps"]
    (set_up,) = (step for step in steps if "init-pants" in step.get("uses", ""))
    assert set_up["env"]["PANTS_PYTHONPATH"] == "${{ github.workspace }}/src/python"
