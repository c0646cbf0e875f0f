import os
from pathlib import Path

from gusset.model import codec, handoff
from gusset.model.hardware import Inventory, ProbeRequest
from gusset.model.machine import MachineSettings
from gusset.model.requests import RESULT_FILE
from gusset.processes.main import main


def moves_away(context, request: ProbeRequest):
    os.chdir("/")
    context.store.ensure("envs", "a", Path.mkdir)
    return Inventory()


def test_a_handler_may_change_directory_before_it_uses_the_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (run := Path("run")).mkdir()
    settings = handoff.Settings(str(tmp_path / "store"), MachineSettings(()))
    (run / handoff.SETTINGS_FILE).write_text(codec.dumps(settings))
    (request := Path("request.json")).write_text(codec.dumps(ProbeRequest()))
    assert main(f"{__name__}:moves_away", run, request) == 0
    assert (tmp_path / "run/intact-envs-a").exists() and (tmp_path / RESULT_FILE).exists()
