"""Training on two or more ranks, against one process that sees the combined batch."""

import copy

import pytest
import torch
from torch_models import (
    Doubling,
    assert_like,
    batches,
    distributed,
    loss_of,
    sgd,
    take_step,
)

import ringrun.torch as hvd


@pytest.mark.parametrize("set_to_none", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"gradient_predivide_factor": 8},
        {"groups": 3},
        {"num_groups": 1},
        {"compression": Doubling},
        {"check_learning_rates": False},
    ],
    ids=lambda options: ",".join(options),
)
def test_steps_equal_those_of_one_process(model, reference, options, set_to_none):
    optimizer, plain = distributed(model, **options), sgd(reference)
    assert isinstance(optimizer, torch.optim.SGD)
    for mine, whole in batches(model):
        take_step(model, optimizer, mine, set_to_none)
        take_step(reference, plain, whole)
    assert_like(model, reference, rtol=0, atol=1e-12)


def test_compressed_gradients_are_rounded_and_close(model, reference):
    optimizer, plain = distributed(model, compression=hvd.Compression.fp16), sgd(reference)
    for mine, whole in batches(model):
        take_step(model, optimizer, mine)
        take_step(reference, plain, whole)
    assert all(torch.equal(p.grad, p.grad.half().double()) for p in model.parameters())
    assert_like(model, reference, rtol=0, atol=1e-4)


def test_accumulation(model, reference):
    optimizer, plain = distributed(model, backward_passes_per_step=2), sgd(reference)
    for index, (mine, whole) in enumerate(batches(model, 7)):
        loss_of(model, mine).backward()
        loss_of(reference, whole).backward()
        if index % 2 == 1 or index == 6:  # The last step has one pass only.
            for each in (optimizer, plain):
                each.step()
                each.zero_grad()
    assert_like(model, reference)


def test_adasum_combines_each_ranks_own_update(model, reference):
    optimizer, plain = distributed(model, op=hvd.Adasum), sgd(reference)
    for mine, _ in batches(model, 2):
        start = copy.deepcopy(reference.state_dict())
        take_step(reference, plain, mine)
        for name, weight in reference.state_dict().items():
            weight.copy_(start[name] + hvd.allreduce(weight - start[name], op=hvd.Adasum))
        take_step(model, optimizer, mine)
    assert_like(model, reference)


def test_ranks_with_less_data_join(model, rank, size):
    optimizer = distributed(model)
    for mine, _ in batches(model, 2 * rank):
        take_step(model, optimizer, mine)
    last = hvd.join()
    assert last == size - 1
    with pytest.raises(hvd.OutOfSyncError, match=r"parameter '0\.weight' differs"):
        hvd.assert_in_sync(model)
    hvd.broadcast_parameters(model.state_dict(), last)
    hvd.broadcast_optimizer_state(optimizer, last)
    take_step(model, optimizer, batches(model)[0][0])
    hvd.assert_in_sync(model)


def test_an_optimizer_on_a_process_set(model, rank, size):
    if size < 3:
        pytest.skip("needs a rank outside the set")
    pair = hvd.add_process_set([0, 2])
    optimizer = distributed(model, process_set=pair)
    for mine, _ in batches(model):
        take_step(model, optimizer, mine)
    first, other, second, *_ = hvd.allgather(model[0].bias.detach()[None])
    assert torch.equal(first, second)
    assert not torch.equal(first, other)
    hvd.remove_process_set(pair)
