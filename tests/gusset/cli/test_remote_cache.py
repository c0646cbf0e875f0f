"""CI writes to a real BuildGrid and a developer reads from it, each with the shipped settings."""

import json
import os
import shutil
import uuid

import pytest

from gusset.cli import cache_services
from tests.support.gpus import gpus, nvidia_smi
from tests.support.projects import sdist
from tests.support.remote_caches import CacheServer, Proxy
from tests.support.repo import Repo
from tests.support.servers import Index
from tests.support.stores import runner_wheels
from tests.support.tools import wait_for
from tests.support.wheels import wheel

TESTS = [f"toy/test_{name}.py@stack=cuda" for name in ("cpu", "gpu")]
CANARY = f"canary{uuid.uuid4().hex}"
TEST = "import big, ext, os\ndef test_it(): print(os.environ['TOKEN']); assert ext.FIRST == {}"


class Team:
    def __init__(self, directory):
        self.big = wheel("big", files={"big/__init__.py": "", "big/data": os.urandom(2_000_000)})
        self.source = sdist("ext")
        packages = (self.big, self.source, *runner_wheels())
        self.index = Index(*packages, login=f"user:{CANARY}", prefix=f"/{CANARY}")
        self.mirror = Index(*packages)
        self.ci, self.developer = Repo(directory / "ci"), Repo(directory / "some/developer")
        self.server = CacheServer(self.ci, directory)
        self.proxy = Proxy(self.server.port)
        for repo, index, role in (
            (self.ci, self.index, "ci"),
            (self.developer, self.mirror, "developer"),
        ):
            repo.reset(index)
            repo.program("nvidia-smi", nvidia_smi(gpus("H100")))
            repo.environ |= {
                "PANTS_CONFIG_FILES": f"+['remote-cache/{role}.toml']",
                "PANTS_REMOTE_STORE_ADDRESS": f"grpcs://localhost:{self.proxy.port}",
                "PANTS_REMOTE_CA_CERTS_PATH": str(self.server.certificate),
                "TOKEN": f"{role}-{CANARY}",
            }
        self.ci.environ |= {
            "REMOTE_CACHE_TOKEN": self.server.token("write"),
            "PANTS_COLORS": "true",
        }
        self.give_developer(self.server.token("read"))

    def give_developer(self, token):
        self.developer.environ["REMOTE_CACHE_TOKEN"] = token


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    team = Team(tmp_path_factory.mktemp("team"))
    try:
        team.ci.write(
            {
                "toy/BUILD": """
                    accelerator_stack(
                        name="cuda",
                        accelerator="cuda13",
                        requirements=["big", "ext"],
                        waive=["runtime"],
                    )
                    accelerator_tests(
                        stacks=[":cuda"],
                        secrets=["TOKEN"],
                        overrides={"test_gpu.py": {"devices": 1}},
                    )
                """,
                "toy/pytest.ini": "[pytest]\naddopts = -s",
                **dict.fromkeys(
                    ["toy/test_cpu.py", "toy/test_gpu.py", "toy/test_spare.py"], TEST.format(1)
                ),
            }
        )
        team.ci.lock("cuda")
        team.ci.pants("test", "toy:")
        team.ci.stop()
        team.server.stop()  # By SIGKILL, so that every hit below has outlasted one.
        team.server.start()
        shutil.copytree(team.ci.root / "toy", team.developer.root / "toy")
        yield team
    finally:
        for each in (team.ci, team.developer, team.server, team.index, team.mirror):
            each.stop()


def test_a_second_checkout_downloads_nothing_even_from_a_slow_cache(team):
    team.proxy.delay = 1.6  # Longer than Pants waits by default.
    output = team.developer.pants("test", "--output=all", *TESTS).output
    team.proxy.delay = 0
    assert output.count("(cached remotely)") == 2, output
    assert "***" in output and "\x1b" not in output
    assert not team.mirror.requests and not list(team.developer.store.root.glob("envs/*"))


def test_the_cache_holds_no_secret_credential_or_path(team):
    stored = b"".join(path.read_bytes() for path in team.server.blobs())
    assert b"test_gpu.py" in stored and b"gusset.processes.run_tests" in stored
    for private in (CANARY, team.server.token("write"), team.index.origin):
        assert private.encode() not in stored
    keys = [
        blob
        for path in team.server.blobs()
        if b"test session starts" not in (blob := path.read_bytes())
    ]
    for private in (team.ci.root, team.ci.store.root, team.ci.home, "GPU-"):
        assert not [blob for blob in keys if str(private).encode() in blob]


def test_an_edit_after_a_hit_runs_with_the_wheel_that_ci_built(team):
    team.developer.write({"toy/test_cpu.py": TEST.format("2 - 1")})
    before = len(team.server.blobs())
    assert team.developer.pants("test", TESTS[0]).outcome(TESTS[0]) == "ran"
    assert team.big.filename in team.mirror.downloads()
    assert team.source.filename not in team.mirror.downloads()
    assert len(team.server.blobs()) == before


def test_a_result_whose_blobs_were_evicted_is_made_again(team):
    team.server.stop()
    team.server.start("--max-size=0")
    wait_for(lambda: not team.server.blobs(), "the sweep", 20)
    team.server.stop()
    team.server.start()
    spare = "toy/test_spare.py@stack=cuda"
    assert team.developer.pants("test", spare).outcome(spare) == "ran"


def test_a_sweep_keeps_the_blobs_that_were_used_last(tmp_path):
    blobs = [tmp_path / f"cas/objects/00/{number:062}" for number in range(10)]
    foreign = [tmp_path / "cas/objects/00/notes", tmp_path / "tmp/notes"]
    for number, path in enumerate(blobs + foreign):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(1 << 16))
        os.utime(path, (100 if number == 0 else number % 10, number % 10))
    cache_services.sweep(tmp_path, 10 << 16)
    assert all(map(os.path.exists, blobs))
    cache_services.sweep(tmp_path, 4 << 16)
    assert [int(path.name) for path in blobs if path.exists()] == [0, 8, 9]
    os.link(blobs[9], tmp_path / "tmp/tmpk1ll_ed0")
    cache_services.delete_unfinished(tmp_path)
    left = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert left == {blobs[0], blobs[8], *foreign}


def cache_check(repo, **options):
    checks = json.loads(repo.gusset("doctor", "--json", **options).stdout)["checks"]
    return next(check for check in checks if check["check"] == "remote cache")


def test_doctor_tries_the_token(team):
    assert cache_check(team.ci)["detail"].endswith("answers reads and writes")
    writing = cache_check(team.developer, fails=True, PANTS_REMOTE_CACHE_WRITE="true")
    assert writing["fix"] == "The server refused your token. Get one that may write to this cache."
    team.give_developer("wrong")
    assert "refused your token" in cache_check(team.developer, fails=True)["fix"]
    team.give_developer(team.server.token("read"))


def test_with_the_cache_down_a_failure_is_still_a_failure(team):
    team.server.stop()
    team.developer.write(
        {"toy/test_cpu.py": TEST.format("3 - 2"), "toy/test_gpu.py": TEST.format(2)}
    )
    result = team.developer.pants("test", *TESTS, fails=True)
    assert list(map(result.outcome, TESTS)) == ["ran", "failed"]
    assert "Requests to the remote cache failed" in result.output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--host=0.0.0.0"], "add --tokens, --tls-cert and --tls-key"),
        (["--port={taken}"], "Address already in use"),
        (["--tls-cert=pants.toml", "--tls-key=pants.toml"], "must be a PEM certificate"),
    ],
)
def test_the_server_refuses_to_start_unsafely(team, flags, message):
    flags = [flag.format(taken=team.proxy.port) for flag in flags]
    assert message in team.ci.gusset("cache", "serve", *flags, fails=True).output
