"""The model, data and steps that the tests of training share."""

import torch
from torch import nn
from torch.testing import assert_close

import ringrun.torch as hvd

# Two of the layers fill a bucket each, so that reductions overlap the backward pass across hosts.
WIDTH = 520


def make_model(device):
    torch.manual_seed(0)
    layers = [nn.Linear(4, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH)]
    return nn.Sequential(*layers, nn.Linear(WIDTH, 1)).to(device, torch.float64)


def batches(model, steps=4):
    """Pairs of this rank's batch and the combined one."""
    like = next(model.parameters())
    data = torch.randn(steps, hvd.size(), 2, 4, generator=torch.Generator().manual_seed(1)).to(like)
    return [(each[hvd.rank()], each.flatten(0, 1)) for each in data]


def loss_of(model, batch):
    return (model(batch) - 1).square().mean()


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)


def distributed(model, make=sgd, **options):
    return hvd.DistributedOptimizer(make(model), model.named_parameters(), **options)


def take_step(model, optimizer, batch, set_to_none=True):
    optimizer.zero_grad(set_to_none=set_to_none)
    loss_of(model, batch).backward()
    optimizer.step()


def assert_like(model, reference, **tolerances):
    hvd.assert_in_sync(model)
    assert_close(model.state_dict(), reference.state_dict(), **tolerances)


class Doubling:
    """A user's compressor, which must be given each gradient in its own shape."""

    @staticmethod
    def compress(tensor):
        assert tensor.shape[0] in (1, WIDTH)
        return tensor * 2, tensor.shape

    @staticmethod
    def decompress(tensor, shape):
        return tensor.view(shape) / 2
