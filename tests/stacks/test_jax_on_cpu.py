"""What a machine with no accelerator can prove about each JAX stack."""

import json
import os
import subprocess
import sys
from importlib import metadata

from models import train


def test_the_trainer_logs_loss_and_step_time():
    command = [sys.executable, "-m", train.__name__, "--steps=10", "--layers=1"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    steps = [json.loads(line) for line in output.splitlines()]
    assert [step["step"] for step in steps] == list(range(1, 11))
    assert steps[-1]["loss"] < steps[0]["loss"]
    assert all(step["step_time"] > 0 and step["backend"] == "cpu" for step in steps)


def test_the_plugin_comes_with_jax_though_nothing_imports_it():
    installed = {each.name.replace("_", "-") for each in metadata.distributions()}
    plugins = {name for name in installed if name.endswith("-plugin") or name == "libtpu"}
    expected = {
        "jax-cpu": set(),
        "jax-cuda": {"jax-cuda13-plugin"},
        "jax-cuda12": {"jax-cuda12-plugin"},
        "jax-tpu": {"libtpu"},
    }
    assert plugins == expected[os.environ["GUSSET_STACK"]]
