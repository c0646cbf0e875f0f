"""PyTorch/XLA, through XLA's CPU backend."""

import os

import pytest
import torch
from torch_xla import runtime
from torch_xla.debug import metrics

from torch_models.train import default_device, train


def test_compiled_training_agrees_with_eager():
    assert runtime.device_type() == "CPU"
    compiled = list(train(default_device(), steps=5))
    assert {step.backend for step in compiled} == {"xla"}
    assert "CompileTime" in metrics.metric_names()
    eager = [step.loss for step in train(torch.device("cpu"), steps=5)]
    assert [step.loss for step in compiled] == pytest.approx(eager, rel=1e-3)
    assert eager[-1] < eager[0]


def test_torch_xla_finds_libtpu_though_nothing_imports_it():
    assert os.path.isfile(os.environ["PTXLA_TPU_LIBRARY_PATH"])
