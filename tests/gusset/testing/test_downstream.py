from gusset.testing import downstream


def test_tests_inside_a_package_import_its_build(tmp_path):
    files = {
        "source/pkg": ["__init__.py", "core.py", "left_out.py", "core_test.py", "data/a.txt"],
        "site/pkg": ["__init__.py", "core.py", "native.so"],
    }
    for directory, names in files.items():
        for path in (tmp_path / directory / name for name in names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(directory.partition("/")[0])
    downstream.prepare("a:b", tmp_path / "source", "pkg/core_test.py", tmp_path / "site")
    assert {path.name: path.read_text() for path in tmp_path.glob("source/**/*.*")} == {
        **dict.fromkeys(files["site/pkg"], "site"),
        **dict.fromkeys(["core_test.py", "a.txt"], "source"),
    }
