from pathlib import Path

import pytest

from gusset.cli.main import main
from tests.support.adoption import snapshot


@pytest.fixture
def init(tmp_path, capsys):
    """Writes some files, runs `gusset init`, and checks that it changed none that was there."""

    def run(files=None, *flags, status=0):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        before = snapshot(tmp_path)
        assert main(Path(), ["init", str(tmp_path), *flags]) == status
        after = snapshot(tmp_path)
        assert (
            after == before if status else "--upgrade" in flags or before.items() <= after.items()
        )
        return "".join(capsys.readouterr())

    return run
