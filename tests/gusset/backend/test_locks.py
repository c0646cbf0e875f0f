import subprocess

import pytest

from tests.support.debian import publish
from tests.support.wheels import wheel


def declare(repo, requirements, extra=""):
    repo.write(
        {
            "toy/BUILD": f"""
                accelerator_stack(name="cpu", accelerator="cpu", requirements={requirements})
                accelerator_tests(name="tests", stacks=[":cpu"])
                {extra}
            """,
            "toy/test_it.py": "def test_it(): assert 1 + 1 == 2",
        }
    )


def lock_files(repo):
    return {path: path.read_bytes() for path in repo.root.glob("toy/locks/*/*")}


def test_a_missing_or_stale_lock_stops_a_test_without_a_request(repo, index):
    index.add(wheel("app"), wheel("other"))
    declare(repo, ["app"])
    output = repo.pants("test", "toy:", fails=True).output
    assert "is missing" in output and "./pants generate-lockfiles --resolve=cpu" in output
    assert "+ app 1.0" in repo.lock("cpu").output

    index.requests.clear()
    declare(repo, ["app", "other"])
    output = repo.pants("test", "toy:", fails=True).output
    assert "is stale" in output and "./pants generate-lockfiles --resolve=cpu" in output
    assert not index.requests


def test_upgrade_flags_and_their_report(repo, index):
    index.add(wheel("app"), wheel("other"))
    declare(repo, ["app", "other"])
    repo.lock("cpu")
    index.add(wheel("app", "2.0"), wheel("other", "2.0"))
    assert "no changes" in repo.lock("cpu").output
    output = repo.pants("generate-lockfiles", "--resolve=cpu", "--gusset-upgrade=App").output
    assert "app 1.0 -> 2.0" in output and "other" not in output
    output = repo.pants("generate-lockfiles", "--gusset-upgrade=otter", fails=True).output
    assert "Did you mean 'other'?" in output
    assert "other 1.0 -> 2.0" in repo.pants("generate-lockfiles", "--resolve=cpu").output


def test_one_failure_writes_no_lock_and_success_drops_old_files(repo, index):
    index.add(wheel("app"))
    declare(repo, ["app"])
    repo.write({"toy/locks/cpu/files.json": "", "toy/locks/cpu/NOTES.md": "Mine."})
    repo.lock("cpu")
    before = lock_files(repo)
    names = {path.name for path in before}
    assert names == {"linux-amd64.txt", "python-linux-amd64.json", "NOTES.md"}

    index.add(wheel("app", "2.0"))
    declare(
        repo, ["app"], 'accelerator_stack(name="bad", accelerator="cpu", requirements=["app>9"])'
    )
    assert "toy:bad could not be locked" in repo.pants("generate-lockfiles", fails=True).output
    assert lock_files(repo) == before


def test_a_base_takes_security_updates_once_it_is_locked_again(repo, serve, monkeypatch):
    mirror = serve(plain=True)
    for suite in ("toy", "toy-updates"):
        publish(mirror, "1", at=f"/debian/dists/{suite}")
    publish(mirror, "1+fixed", at="/debian-security/dists/toy-security", only=["libc6"])
    monkeypatch.setitem(repo.environ, "PANTS_GUSSET_DEBIAN_MIRROR", f"{mirror.origin}/debian")
    monkeypatch.setitem(repo.environ, "PANTS_GUSSET_DEBIAN_KEYRING", "none")
    lock = ("generate-lockfiles", "--resolve=base")

    def declare_base(field=""):
        image = 'accelerator_image(name="image", stack=":cpu", base=":base")'
        declare(repo, [], f'debian_base(name="base", suite="toy", {field}); {image}')

    def packaging_error(field=""):
        """The mirror has no files, so with a fresh lock it says that it lacks one."""
        declare_base(field)
        return repo.pants("package", "toy:image", fails=True).output

    declare_base("security_updates=False")
    repo.lock("cpu")
    repo.pants(*lock)
    stored = lock_files(repo)
    assert "is stale" in packaging_error("security_updates=True")
    assert "which the base's lock pins" in packaging_error()
    repo.pants("--gusset-keep-pins", *lock)
    assert lock_files(repo) == stored
    assert "libc6 1 -> 1+fixed" in repo.pants(*lock).output
    assert "is stale" in packaging_error("security_updates=False")
    help_text = repo.pants("help", "debian_base").stdout
    assert "default: True" in help_text.partition("\nsecurity_updates\n")[2].partition("Take")[0]


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ('accelerator_stack(name="s", accelerator="cuda")', "Did you mean 'cuda1"),
        ('accelerator_stack(name="s", accelerator="cpu", python="3")', "`python` is '3'"),
        ('accelerator_stack(name="s", accelerator="cpu", platforms=["arm64"])', "'linux/arm64'?"),
        ('accelerator_tests(name="t", stacks=[":tests"])', "type `accelerator_stack`"),
        ('accelerator_tests(name="t", stacks=[])', "nothing would run"),
        ('accelerator_tests(name="t", stacks=[":cpu"], devices=1.5)', "`devices` is 1.5"),
    ],
)
def test_a_wrong_declaration_names_its_fix(repo, declaration, message):
    declare(repo, [], declaration)
    assert message in repo.pants("list", "toy:", fails=True).output


def test_export_gives_a_virtualenv_that_sees_the_repository(repo, index):
    index.add(wheel("app"))
    declare(repo, ["app"])
    repo.lock("cpu")
    repo.pants("export", "--resolve=cpu")
    script = '. "$0/bin/activate" && pytest --version && python -c "import app, toy.test_it"'
    venv = repo.root / "dist/export/python/virtualenvs/cpu"
    done = subprocess.run(["sh", "-c", script, venv], env={"PATH": "/bin"}, cwd="/")
    assert done.returncode == 0


def test_children_follow_their_parent_and_files_feed_a_stack(repo, index):
    index.add(wheel("app"), wheel("lib"), wheel("lib", "2.0"), wheel("more"))
    files = ["a.in", "pyproject.toml[b]"]
    declare(
        repo, ["app"], f'accelerator_stack(name="child", extends=":cpu", requirement_files={files})'
    )
    repo.write(
        {
            "toy/a.in": "-c limits.txt\nlib",
            "toy/limits.txt": "lib<2",
            "toy/pyproject.toml": '[dependency-groups]\na = []\nb = [{include-group="a"}, "more"]',
        }
    )
    repo.lock("cpu", "child")
    child = repo.root / "toy/locks/child/linux-amd64.txt"
    assert all(f"{name}==1.0" in child.read_text() for name in ("app", "lib", "more"))
    index.add(wheel("app", "2.0"), wheel("more", "2.0"))
    repo.pants("generate-lockfiles", "--resolve=cpu", "--gusset-upgrade=app")
    assert "app==2.0" in child.read_text() and "more==1.0" in child.read_text()
