from gusset.processes.closure import import_closure


def test_the_closure_has_lazy_imports_and_scripts_and_nothing_else(tmp_path):
    files = {
        "__init__.py": "",
        "main.py": "import json\nfrom toy.sub import lazy\nSCRIPTS = ('toy.script',)",
        "script.py": "",
        "sub/__init__.py": "",
        "sub/lazy.py": "def f():\n    from toy.deep import thing\n    import isal.igzip",
        "deep.py": "import toy.main",
        "unused.py": "import rattler",
    }
    for name, text in files.items():
        (tmp_path / "toy" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "toy" / name).write_text(text)
    closure = import_closure(tmp_path / "toy", ("toy.main",))
    assert set(closure.files) == {f"toy/{name}" for name in files} - {"toy/unused.py"}
    assert closure.external == {"json", "isal"}
