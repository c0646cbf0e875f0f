"""Own code hides a package of its name in tests, images, PEX files and exports alike."""

import json
import tarfile

from tests.support.wheels import wheel

A = "toy/tests/test_a.py@stack=cpu"
SHIPPED = """
    debian_base(name="base", platforms=["linux/amd64", "linux/arm64"])
    accelerator_image(name="image", stack=":cpu", base=":base", dependencies=["toy/src/app"], {0})
    accelerator_pex(name="pex", stack=":cpu", entry_point="app.main", {0})
"""


def layer_of(repo, contents):
    summary = json.loads((repo.root / "dist/toy/image.json").read_text())
    digest = next(each for each in summary["layers"] if each["contents"].startswith(contents))[
        "digest"
    ]
    return tarfile.open(repo.root / "dist/toy/image.oci/blobs" / digest.replace(":", "/"))


def test_own_code_comes_first_and_its_data_ships(repo, index):
    index.add(
        wheel("anyio", files={"anyio.py": "from idna.core import WHOSE"}, requires=["idna"]),
        wheel("idna", files={"idna/__init__.py": "", "idna/core.py": "WHOSE = 0", "idna/x.py": ""}),
        wheel("odd-name", files={"hydra.py": ""}),
    )
    main = """
        import anyio, hydra, importlib.util, pathlib
        conf = pathlib.Path(__file__).with_name("conf") / "config.yaml"
        SEEN = anyio.WHOSE, importlib.util.find_spec("idna.x"), conf.read_text()
        print(*SEEN)
    """
    files = {
        "src/idna/__init__.py": "",
        "src/idna/core.py": "WHOSE = 'ours'",
        "src/app/main.py": main,
        "src/app/conf/config.yaml": "config",
        "src/app/weights.ckpt": "",
        "src/app/README.md": "",
        "src/loose.txt": "",
        "tests/BUILD": "accelerator_tests(stacks=['toy:cpu'])",
        "tests/test_a.py": "from app.main import SEEN\ndef test_a(): assert SEEN[0] == 'ours'",
    }
    repo.copy_base_lock()
    repo.declare(files, ["anyio", "odd-name"], SHIPPED.format("exclude_data=['*.ckpt']"))
    repo.commit()
    said = "- idna (toy/src/idna/) shadows idna of toy:cpu"
    assert said in repo.pants("test", A).output

    result = repo.pants("run", "toy:pex")
    assert result.stdout == "ours None config\n" and said in result.output
    assert said in repo.pants("export", "--resolve=cpu").output
    python = repo.root / "dist/export/python/virtualenvs/cpu/bin/python"
    assert repo.run(python, "-m", "app.main").stdout == "ours None config\n"

    output = repo.pants("package", "toy:image").output
    assert said in output and "  toy/src/app/conf/config.yaml" in output
    shipped = {each.name for each in layer_of(repo, "own code") if each.isfile()}
    assert {name for name in shipped if not name.endswith(".pyc")} == {
        f"app/{name}"
        for name in ("app/main.py", "app/conf/config.yaml", "idna/__init__.py", "idna/core.py")
    }
    layer = layer_of(repo, "Python")
    path_file = layer.extractfile(next(n for n in layer.getnames() if n.endswith("/app.pth")))
    order = f"{path_file.read().decode().splitlines()[1]}\nprint(*sys.path, sep=chr(10))"
    paths = repo.run(python, "-c", order).stdout.split("\n")
    assert paths[paths.index("/app") + 1].endswith("site-packages")
