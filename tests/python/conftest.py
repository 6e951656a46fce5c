"""These tests run on every rank of a job, which tests/e2e/test_python*.py start. By hand:

PYTHONPATH=build/python ringrun -np 3 .cache/envs/numpy/bin/python -m pytest tests/python/FILE
"""

import copy

import pytest

import ringrun


@pytest.fixture(autouse=True)
def joined():
    ringrun.init()


@pytest.fixture
def rank():
    return ringrun.rank()


@pytest.fixture
def size():
    return ringrun.size()


@pytest.fixture
def device(request):
    if request.config.getoption("--device") == "cuda":
        cuda = pytest.importorskip("torch").cuda
        cuda.set_device(ringrun.local_rank() % cuda.device_count())
    return request.config.getoption("--device")


@pytest.fixture
def model(device):
    from torch_models import make_model  # Not every environment has PyTorch.

    return make_model(device)


@pytest.fixture
def reference(model):
    return copy.deepcopy(model)


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where PyTorch's tensors lie: cpu or cuda")
