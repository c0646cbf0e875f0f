import pytest

from gusset.stacks.builds.machine_compilers import describe


@pytest.mark.parametrize("command", ["mycc", "mycc -O2", "wrapper mycc"])
def test_the_version_of_a_chosen_compiler_is_found(tmp_path, command):
    for name, script in {"mycc": "echo mycc 9 >&2", "wrapper": 'exec "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    assert dict(describe({"PATH": str(tmp_path)}, (("CC", command),), ()))["CC"] == "mycc 9"
