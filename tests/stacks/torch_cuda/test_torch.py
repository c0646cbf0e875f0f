"""PyTorch's CUDA build, on the CPU."""

import torch

from torch_models.train import train


def test_the_cuda_build_loads_and_learns():
    assert torch.version.cuda.startswith("13.")
    losses = [step.loss for step in train(torch.device("cpu"), steps=20)]
    assert losses[-1] < losses[0] / 2


def test_numpy_comes_with_torch_though_nothing_imports_it():
    assert torch.arange(4).numpy().sum() == 6
