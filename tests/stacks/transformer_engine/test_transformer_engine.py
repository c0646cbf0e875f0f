"""Transformer Engine's JAX extension, compiled from source. Its kernels need a GPU."""

import os
from importlib import metadata

from transformer_engine.jax.cpp_extensions import attention

extension = attention.transformer_engine_jax


def test_the_extension_registers_its_kernels():
    assert attention.FusedAttnFwdPrimitive.name in extension.registrations()


def test_it_runs_on_the_stacks_own_cuda_and_cudnn():
    cuda = {"jax-te": 13, "maxtext-cuda": 12}[os.environ["GUSSET_STACK"]]
    assert extension.get_cuda_version() // 1000 == cuda
    major, minor, *_ = map(int, metadata.version(f"nvidia-cudnn-cu{cuda}").split("."))
    assert extension.get_cudnn_version() // 100 == 100 * major + minor
