"""`./gusset first-contact`, with a stand-in for the driver's library that a real loader loads."""

import os
import subprocess
import sys

import pytest

from gusset.cli import first_contact
from tests.support.gpus import driver_library, gpus, nvidia_smi
from tests.support.tools import require_namespaces


@pytest.fixture
def check(tmp_path):
    def run(cards, leaks="", busy=0):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{nvidia_smi(cards)}\n")
        require_namespaces()
        (tmp_path / "nvidia-smi").chmod(0o755)
        driver_library(tmp_path, leaks, busy)
        variables = {"PATH": f"{tmp_path}:{os.defpath}", "LD_LIBRARY_PATH": tmp_path}
        # Without site-packages, since it may use nothing but Python's own library.
        command = [sys.executable, "-ISB", first_contact.__file__]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert not done.stderr
        return done.returncode, done.stdout

    return run


def test_each_process_sees_its_own_gpus(check):
    status, record = check(gpus("H100", "H100"))
    assert not status and "driver 580.65.06" in record
    assert [line[8:].partition(":")[0] for line in record.splitlines() if line[:2] == "ok"] == [
        "a CPU test",
        "2 x 1 device",
        "1 x 2 devices",
        "2 x 0.5 device",
        "1 device in a sandbox, with 2 files of the driver",
    ]


def test_a_driver_that_shows_another_gpu_fails(check):
    cards = gpus("H100", "H100")
    status, record = check(cards, leaks=cards[0]["uuid"])
    assert status and f"it leased {cards[1]['uuid']}, and sees {cards[0]['uuid'][4:]}" in record


def test_a_gpu_that_takes_no_context_fails(check):
    status, record = check(gpus("L4"), busy=46)
    assert status and "cuDevicePrimaryCtxRetain failed with CUDA error 46" in record


def test_no_gpu_is_no_pass(check):
    status, record = check([])
    assert status and "Nothing was confirmed" in record
