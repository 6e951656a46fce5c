"""Keeping the ranks' weights, optimizer state and learning rates equal."""

import copy
import io

import pytest
import torch
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR
from torch.testing import assert_close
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


def test_step_hooks_run_once_and_an_earlier_scheduler_still_works(model):
    original = sgd(model)
    scheduler = StepLR(original, 1, gamma=0.5)
    optimizer = hvd.DistributedOptimizer(original)
    optimizer.load_state_dict(optimizer.state_dict())
    calls = []
    optimizer.register_step_post_hook(lambda *_: calls.append(1))
    take_step(model, optimizer, batches(model)[0][0])
    scheduler.step()
    assert (calls, optimizer.param_groups[0]["lr"]) == ([1], 0.0005)
    hvd.assert_in_sync(model)


@pytest.mark.parametrize("kind", ["SGD", "NAdam", "Adagrad", "RMSprop", "Adafactor"])
def test_state_is_broadcast_to_ranks_that_have_none(kind, model, rank):
    optimizer = getattr(torch.optim, kind)(model.parameters(), lr=0.01 * (rank + 1))
    if rank == 1:
        take_step(model, optimizer, batches(model)[0][0])
    saved = io.BytesIO()
    torch.save([model.state_dict(), optimizer.state_dict()], saved)
    weights, state = torch.load(io.BytesIO(hvd.broadcast_object(saved.getvalue(), 1)))
    hvd.broadcast_parameters(model.named_parameters(), 1)
    hvd.broadcast_optimizer_state(optimizer, 1)
    assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert_close(optimizer.state_dict()["state"], state["state"], rtol=0, atol=0)
    assert optimizer.state_dict()["param_groups"] == state["param_groups"]


def test_assert_in_sync_names_the_first_difference(model, rank):
    if rank == 1:
        for layer in (model[3], model[4]):
            layer.bias.data[0] += 1e-15
    with pytest.raises(AssertionError, match=r"parameter '3\.bias' .*; rank 1: checksum"):
        hvd.assert_in_sync(model)


@pytest.mark.parametrize("way", ["plain", "synchronize", "fp16", "adasum", "custom"])
def test_parted_learning_rates_stop_the_step(way, model, rank):
    options = {
        "fp16": {"compression": hvd.Compression.fp16},
        "adasum": {"op": hvd.Adasum},
        "custom": {"compression": Doubling},
    }
    optimizer = distributed(model, **options.get(way, {}))
    scheduler = ReduceLROnPlateau(optimizer, patience=1)

    def train(batch):
        if way != "synchronize":
            return take_step(model, optimizer, batch)
        optimizer.zero_grad()
        loss_of(model, batch).backward()
        optimizer.synchronize()
        with optimizer.skip_synchronize():
            return optimizer.step()

    for epoch, (mine, _) in enumerate(batches(model, 3)):
        train(mine)
        scheduler.step(1 / (epoch + 1) if rank else 1)
    before = copy.deepcopy(model)
    message = r"rank 0: 0\.0001; ranks? 1[-\d]*: 0\.001\).*DistributedScheduler"
    with pytest.raises(hvd.OutOfSyncError, match=message):
        train(mine)
    assert_like(model, before, rtol=0, atol=0)


def test_different_rates_can_be_allowed(model, rank):
    optimizer = distributed(model, check_learning_rates=False)
    optimizer.param_groups[0]["lr"] = rank
    before = model[0].bias.clone()
    take_step(model, optimizer, batches(model)[0][0])
    assert torch.equal(before, model[0].bias) == (rank == 0)


def test_a_distributed_scheduler_decides_alike_and_resumes(model, rank):
    optimizer = distributed(model)
    scheduler = hvd.DistributedScheduler(ReduceLROnPlateau(optimizer, patience=1))
    rates = []
    for epoch, (mine, _) in enumerate(batches(model, 6)):
        take_step(model, optimizer, mine)
        scheduler.step(torch.tensor(1 / min(epoch + 1, 3) if rank else 1.0, requires_grad=True))
        rates.append(scheduler.get_last_lr()[0])
    assert rates == pytest.approx([1e-3] * 4 + [1e-4] * 2)

    resumed = hvd.DistributedScheduler(ReduceLROnPlateau(sgd(model), patience=1))
    if rank == 1:
        resumed.load_state_dict(scheduler.state_dict())
        resumed.optimizer.load_state_dict(optimizer.state_dict())
    resumed.broadcast_state(1)
    assert resumed.state_dict() == scheduler.state_dict()
    assert resumed.optimizer.param_groups[0]["lr"] == rates[-1]


def test_warmup_and_schedule_follow_horovods_formulas(model, size):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1 * size)
    schedulers = [
        hvd.LearningRateWarmup(optimizer, steps_per_epoch=4, warmup_epochs=2),
        hvd.LearningRateSchedule(optimizer, 4, multiplier=0.5, start_epoch=3, end_epoch=5),
    ]
    rates = []
    for _ in range(24):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        for scheduler in schedulers:
            scheduler.step()
    rising = [0.1 * (1 + (step + 1) / 4 * (size - 1) / 2) for step in range(8)]
    assert rates == pytest.approx(rising + [0.1 * size] * 8 + [0.05 * size] * 8)
    saved = io.BytesIO()
    torch.save(schedulers[0].state_dict(), saved)
    assert torch.load(io.BytesIO(saved.getvalue()))["last_epoch"] == 24


def test_a_warmup_that_is_made_after_loading_keeps_the_loaded_rate(model):
    optimizer = sgd(model)
    warmup = hvd.LearningRateWarmup(optimizer, 2, 1)
    for _ in range(3):
        optimizer.step()
        warmup.step()
    resumed = sgd(model)
    resumed.load_state_dict(optimizer.state_dict())
    hvd.LearningRateWarmup(resumed, 2, 1).load_state_dict(warmup.state_dict())
    assert resumed.param_groups[0]["lr"] == 0.001


def test_a_broadcast_of_different_models_names_the_parameter(rank):
    with pytest.raises(hvd.MismatchError, match="Tensor 1 is 'weight' here"):
        hvd.broadcast_parameters(torch.nn.Linear(1 + rank, 1).state_dict(), 0)
