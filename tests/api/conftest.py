"""Libraries whose arrays the API takes. Tests of these carry the gpu mark."""

import os

import pytest

LEFT_OUT = "needs a library that CI leaves out"


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason=f"{LEFT_OUT}: PyTorch")


@pytest.fixture(scope="session")
def jax():
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or it takes most of the GPU
    return pytest.importorskip("jax", reason=f"{LEFT_OUT}: JAX")
