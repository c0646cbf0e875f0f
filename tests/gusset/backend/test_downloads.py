"""`huggingface_repo` and `remote_file`, with the real huggingface_hub and servers on loopback."""

import os
import shutil
import uuid

import pytest

from gusset.model.stacks import own_locks
from tests.support import images
from tests.support.hubs import Hub
from tests.support.repo import BASE
from tests.support.stores import real_wheel
from tests.support.tools import require_namespaces

TEST = "toy/test_it.py@stack=cpu"
TOKEN = f"hf_{uuid.uuid4().hex}"
LOADS = """
    from huggingface_hub import hf_hub_download, snapshot_download
    def test_it():
        assert open(hf_hub_download("lab/tiny", "weights/a.bin"), "rb").read().startswith(b"first")
        assert open(snapshot_download("lab/tiny") + "/config.json").read() == "{}"
"""


@pytest.fixture
def hub(repo, index, monkeypatch):
    require_namespaces()
    for pin in own_locks.environment("huggingface", ["huggingface-hub"], ".").packages:
        index.add(real_wheel(pin))
    server = Hub()
    files = {"config.json": b"{}", "weights/a.bin": b"first" + os.urandom(999), "other.onnx": b""}
    server.commit(files)
    monkeypatch.setitem(repo.environ, "HF_ENDPOINT", server.origin)
    yield server
    server.stop()


def declare(repo, /, code=LOADS, more="", **fields):
    fields = {"repo": "lab/tiny", "files": ["*.json", "weights/"], **fields}
    targets = f"huggingface_repo(name='tiny', **{fields})\n"
    targets += f"accelerator_tests(stacks=[':cpu'], dependencies=[':tiny'])\n{more}"
    repo.declare({"test_it.py": code}, ["huggingface-hub"], targets)


def lock(repo, *flags, name="tiny", **options):
    return repo.pants(*flags, "generate-lockfiles", f"--resolve={name}", **options).output


def forget(repo, hub):
    shutil.rmtree(repo.store.root / "downloads", ignore_errors=True)
    for path in repo.store.root.glob("blobs/*"):
        if path.stat().st_size == 1004:
            path.unlink()
    hub.requests.clear()


@pytest.mark.parametrize("sandbox", ["off", "strict"])
def test_a_model_is_pinned_without_its_weights_and_loads_offline(repo, hub, sandbox):
    declare(repo)
    assert "generate-lockfiles --resolve=tiny" in repo.pants("test", TEST, fails=True).output
    lock(repo)
    assert hub.downloads() == ["config.json"]
    hub.commit({"config.json": b"{}", "weights/a.bin": b"second"})
    assert "no changes" in lock(repo, "--gusset-keep-pins")

    test = (f"--gusset-sandbox={sandbox}", "test", TEST)
    assert repo.pants(*test).outcome(TEST) == "ran"
    assert hub.downloads() == ["config.json", "weights/a.bin"]
    if sandbox == "strict":
        forget(repo, hub)
        assert repo.pants("--no-pantsd", *test).outcome(TEST) == "cached" and not hub.requests
    assert "weights/a.bin" in lock(repo)
    assert repo.pants(*test, fails=True).outcome(TEST) == "failed"


def test_what_needs_the_hub_online_gets_a_hint(repo, hub):
    calls = ["list_repo_files('lab/tiny')", "snapshot_download('lab/tiny', local_dir='here')"]
    for call in calls:
        declare(repo, f"import huggingface_hub as hub\ndef test_it(): hub.{call}")
        lock(repo)
        assert "`snapshot_download(REPO)`" in repo.pants("test", TEST, fails=True).output


def test_a_gated_model_takes_a_token_that_is_kept_nowhere(repo, hub):
    hub.token = TOKEN
    declare(repo)
    assert "It is gated" in lock(repo, fails=True) and not (repo.root / "toy/locks/tiny").exists()
    output = lock(repo, HF_TOKEN=TOKEN)
    assert "It is gated" in repo.pants("test", TEST, fails=True).output
    output += repo.pants("test", TEST, HF_TOKEN=TOKEN).output
    assert repo.pants("test", TEST).outcome(TEST) == "cached"
    places = (repo.root, repo.home / ".cache/pants", repo.store.root / "downloads")
    repo.run("grep", "-rqsF", "--devices=skip", TOKEN, *places, fails=True)
    assert TOKEN not in output


def test_faults_of_the_hub_and_of_the_target(repo, hub):
    for fields, message in (
        ({"repo": "lab/tinny"}, "Check `repo` and `repo_type`"),
        ({"revision": "v9"}, "Check `revision`"),
        ({"files": ["*.safetensors"]}, "'*.safetensors', which matches nothing"),
    ):
        declare(repo, **fields)
        assert message in lock(repo, fails=True)
    declare(repo)
    lock(repo)
    files = hub.commits[hub.main]
    good, files["weights/a.bin"] = files["weights/a.bin"], b"first, but forged"
    assert "Hash mismatch: weights/a.bin" in repo.pants("test", TEST, fails=True).output
    files["weights/a.bin"] = good
    assert "HF_HUB_OFFLINE" in repo.pants("test", TEST, fails=True, HF_HUB_OFFLINE="1").output
    hub.faults[f"/lab/tiny/resolve/{hub.main}/weights/a.bin"] = [None, "truncate"]
    assert repo.pants("test", TEST).outcome(TEST) == "ran"


def test_a_remote_file_lies_beside_its_build_file_in_tests_and_images(repo, hub, serve, tmp_path):
    server = serve(plain=True)
    server.files["/big/corpus.txt"] = uuid.uuid4().hex.encode()
    text = server.files["/big/corpus.txt"].decode()
    check = f"assert open('toy/corpus.txt').read() == {text!r}"
    more = f"""
remote_file(name="corpus", url="{server.origin}/big/corpus.txt")
{BASE}
accelerator_image(name="image", stack=":cpu", base=":base", dependencies=[":tiny", ":corpus"])
workload_test(name="w", stack=":cpu", command=["python", "-c", {check!r}], dependencies=[":corpus"])
"""
    declare(repo, f"def test_it(): {check}", more)
    build = repo.root / "toy/BUILD"
    build.write_text(build.read_text().replace("[':tiny']", "[':corpus']"))
    repo.copy_base_lock()
    lock(repo, name="corpus")
    lock(repo)
    for mode in ("off", "strict"):
        result = repo.pants(f"--gusset-sandbox={mode}", "test", TEST, "toy:w")
        assert result.outcome(TEST) == result.outcome("toy:w#default") == "ran"
    assert len(server.requests) == 1

    writes = (
        "import os\ndef test_it(): os.chmod('toy/corpus.txt', 0o644); open('toy/corpus.txt', 'w')"
    )
    repo.write({"toy/test_it.py": writes})
    assert "ran while toy/corpus.txt changed" in repo.pants("test", TEST).output
    repo.write({"toy/corpus.txt": "mine"})
    assert "the repository has toy/corpus.txt" in repo.pants("test", TEST, fails=True).output
    (repo.root / "toy/corpus.txt").unlink()

    output = repo.pants("package", "toy:image").output
    assert " lab/tiny\n" in output and " toy/corpus.txt\n" in output
    bundle = images.unpack(repo.root / "dist/toy/image.oci", "image", tmp_path / "bundle")
    images.run(bundle, "python", "-c", f"{check}\nif True:{LOADS}\ntest_it()")
