"""Hermetic builds and tests for JAX and PyTorch monorepos, on Pants."""
