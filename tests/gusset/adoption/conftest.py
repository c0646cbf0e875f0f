from pathlib import Path

import pytest

from gusset.cli.main import main
from tests.support.adoption import snapshot


@pytest.fixture
def init(tmp_path, capsys):
    """Writes some files, runs `gusset init`, and checks that it only added to git's own."""

    def run(files=None, *flags, status=0):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        before = snapshot(tmp_path)
        assert main(Path(), ["init", str(tmp_path), *flags]) == status
        after = snapshot(tmp_path)
        assert not status or after == before
        for name, old in before.items() if "--upgrade" not in flags else ():
            assert after[name].startswith(old) if name.startswith(".git") else after[name] == old
        return "".join(capsys.readouterr())

    return run
