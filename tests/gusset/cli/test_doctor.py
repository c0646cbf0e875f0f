import os

import pytest

from gusset.cli import doctor


@pytest.mark.parametrize(
    ("script", "status", "detail"),
    [
        ("true", "ok", "/engine"),
        ("echo no daemon >&2; exit 1", "warning", "does not answer: no daemon"),
        ("exec sleep 60", "warning", "did not answer within 2 s"),
    ],
)
def test_the_runtime_is_the_one_that_a_run_finds(tmp_path, monkeypatch, script, status, detail):
    (tmp_path / "engine").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "engine").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(doctor, "_RUNTIME_TIMEOUT_SECONDS", 2)
    found = doctor._container_runtime("engine")
    assert (found.status, bool(found.fix)) == (status, status != "ok") and detail in found.detail
