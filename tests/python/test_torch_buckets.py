"""Gradients and hooks when parameters differ in kind, change, or are shared."""

import copy
import gc
import os

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_models import (
    assert_like,
    batches,
    distributed,
    loss_of,
    sgd,
    take_step,
)

import ringrun.torch as hvd


def test_listed_groups_share_a_buffer_and_sum_adds(model, reference, size):
    first, *_, last = model.parameters()
    optimizer = distributed(model, groups=[[first, last]], op=hvd.Sum)
    [(mine, whole)] = batches(model, 1)
    take_step(model, optimizer, mine)
    (loss_of(reference, whole) * size).backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in reference.parameters()])
    buffers = [p.grad.untyped_storage().data_ptr() for p in model.parameters()]
    assert buffers.count(buffers[0]) == 2
    assert buffers[-1] == buffers[0]


def test_mixed_types_and_layouts_with_a_fused_optimizer(rank, device):
    torch.manual_seed(0)
    convolution = nn.Conv2d(3, 4, 3).to(device, memory_format=torch.channels_last)
    model = nn.ModuleList([convolution, nn.Linear(2, 2).to(device, torch.bfloat16)])
    optimizer = distributed(model, lambda m: torch.optim.Adam(m.parameters(), fused=True))
    for _ in range(3):
        optimizer.zero_grad()
        image = torch.arange(48.0, device=device).view(1, 3, 4, 4) * rank
        loss = model[1](convolution(image).bfloat16()).sum()
        local = torch.autograd.grad(loss, list(model.parameters()), retain_graph=True)
        loss.backward()
        optimizer.step()
        assert_close([p.grad for p in model.parameters()], hvd.grouped_allreduce(local))
    assert convolution.weight.grad.stride() == convolution.weight.stride()
    hvd.assert_in_sync(model)


@pytest.mark.parametrize("sparse_as_dense", [False, True])
def test_parameters_that_only_some_ranks_use(sparse_as_dense, rank, size, device):
    torch.manual_seed(0)
    model = nn.ModuleList([nn.Embedding(9, 2, sparse=True), nn.Linear(1, 2), nn.Linear(1, 2)])
    reference = copy.deepcopy(model.to(device))

    def loss(of, rank, step):
        if (rank + step) % 2 == 0:
            return of[0](torch.tensor([rank, step, step], device=device)).square().sum()
        return of[1](torch.ones(1, device=device)).square().sum()

    optimizer, plain = distributed(model, sparse_as_dense=sparse_as_dense), sgd(reference)
    for step in range(4):
        for each in (optimizer, plain):
            each.zero_grad()
        loss(model, rank, step).backward()
        (sum(loss(reference, each, step) for each in range(size)) / size).backward()
        optimizer.step()
        plain.step()
    assert model[0].weight.grad.is_sparse != sparse_as_dense
    assert not model[2].weight.grad.any()
    assert_like(model, reference)


def test_layers_that_are_thawed_frozen_or_converted_later(model, reference):
    for each in (model, reference):
        each[1].requires_grad_(False)
    optimizer, plain = distributed(model), sgd(reference)
    for step, (mine, whole) in enumerate(batches(model, 7)):
        for each, its_optimizer, batch in ((model, optimizer, mine), (reference, plain, whole)):
            each[1].requires_grad_(step >= 2)
            each[3].requires_grad_(step < 4)
            if step == 5:
                each.float()
                its_optimizer.state.clear()
            take_step(each, its_optimizer, batch.to(each[0].weight))
    assert_like(model, reference)


def test_gradients_keep_their_graph(model, reference):
    optimizer = distributed(model)
    for mine, whole in batches(model):
        optimizer.zero_grad()
        reference.zero_grad()
        loss_of(model, mine).backward(create_graph=True)
        loss_of(reference, whole).backward()
        optimizer.synchronize()
        assert model[1].weight.grad.grad_fn is not None
        assert_close([p.grad for p in model.parameters()], [p.grad for p in reference.parameters()])


def test_a_second_optimizer_takes_over_and_a_dropped_one_lets_go(model, reference):
    old, new, plain = distributed(model), distributed(model), sgd(reference)
    for mine, whole in batches(model):
        take_step(model, new, mine)
        take_step(reference, plain, whole)
    assert_like(model, reference)
    del old, new
    gc.collect()
    for _ in range(2):
        loss_of(model, mine).backward()


@pytest.mark.parametrize("how", ["clamp", "convert"])
def test_gradients_that_are_moved_out_of_their_bucket_come_back(how, model, reference):
    optimizer, plain = distributed(model), sgd(reference)
    for mine, whole in batches(model):
        take_step(model, optimizer, mine)
        take_step(reference, plain, whole)
        if how == "clamp":
            model[0].bias.grad.data = model[0].bias.grad.data.clamp(-1, 1)
        else:
            model.float().double()
            reference.float().double()
    assert_like(model, reference)


def test_two_optimizers_can_share_parameters(model, reference):
    ours, plain = [distributed(model), distributed(model)], [sgd(reference), sgd(reference)]
    for which, (mine, whole) in zip([0, 1, 0, 0, 1, 1, 1, 0], batches(model, 8), strict=True):
        take_step(model, ours[which], mine)
        take_step(reference, plain[which], whole)
    assert_like(model, reference)


def test_checkpointed_layers_and_a_forked_backward_pass(model, reference, device):
    optimizer, plain = distributed(model), sgd(reference)
    for mine, whole in batches(model):
        optimizer.zero_grad()
        hidden = checkpoint(model[1:4], model[0](mine), use_reentrant=True)
        loss_of(model[4], hidden).backward()
        optimizer.synchronize()
        if device == "cpu" and (child := os.fork()) == 0:
            try:
                loss_of(model, mine).backward()
            finally:
                os._exit(0)
        if device == "cpu":
            os.waitpid(child, 0)
        with optimizer.skip_synchronize():
            optimizer.step()
        take_step(reference, plain, whole)
    assert_like(model, reference)
