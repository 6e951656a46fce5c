"""Steps that come between backward() and the update: clipping, scalers and closures."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_models import (
    assert_like,
    batches,
    distributed,
    loss_of,
    sgd,
    take_step,
)

import ringrun.torch as hvd


def test_clipping_after_synchronize(model, reference):
    optimizer, plain = distributed(model), sgd(reference)
    for mine, whole in batches(model):
        for each in (optimizer, plain):
            each.zero_grad()
        loss_of(model, mine).backward()
        loss_of(reference, whole).backward()
        optimizer.synchronize()
        for each in (model, reference):
            assert nn.utils.clip_grad_norm_(each.parameters(), 0.1) > 0.1
        with optimizer.skip_synchronize():
            optimizer.step()
        plain.step()
    assert_like(model, reference)
    optimizer.synchronize()
    with pytest.warns(UserWarning, match="a second time"):
        optimizer.step()


def test_clipping_without_synchronize_averages_the_clipped_gradients(model):
    optimizer = distributed(model)
    for mine, _ in batches(model):
        optimizer.zero_grad()
        loss_of(model, mine).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        expected = hvd.grouped_allreduce([p.grad for p in model.parameters()])
        optimizer.step()
        assert_close([p.grad for p in model.parameters()], expected)


def test_a_change_during_the_reduction_is_refused(model, size):
    if hvd.local_size() == size:
        pytest.skip("on one host, reductions may wait for step()")
    optimizer = distributed(model)
    for mine, _ in batches(model):
        take_step(model, optimizer, mine)
    optimizer.zero_grad()
    loss_of(model, mine).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    with pytest.raises(RuntimeError, match="while they were being reduced"):
        optimizer.step()
    hvd.assert_in_sync(model)


def test_mixed_precision_skips_an_overflow_on_all_ranks(model, rank, device):
    model.float()
    optimizer, scaler = distributed(model), torch.amp.GradScaler(device, init_scale=4)
    changed = []
    for index, (mine, _) in enumerate(batches(model)):
        before = model[0].bias.clone()
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16):
            loss = loss_of(model, mine) * (torch.inf if (index, rank) == (2, 1) else 1)
        scaler.scale(loss).backward()
        optimizer.synchronize()
        scaler.unscale_(optimizer)
        with optimizer.skip_synchronize():
            scaler.step(optimizer)
        scaler.update()
        changed.append(not torch.equal(before, model[0].bias))
    assert (changed, scaler.get_scale()) == ([True, True, False, True], 2)
    hvd.assert_in_sync(model)


def test_a_closure_is_reduced_at_every_call(device):
    torch.manual_seed(0)
    model = nn.Linear(4, 1).to(device, torch.float64)
    reference = copy.deepcopy(model)

    def lbfgs(of):
        return torch.optim.LBFGS(of.parameters(), max_iter=3, line_search_fn="strong_wolfe")

    def fit(of, optimizer, batch):
        def closure():
            optimizer.zero_grad()
            loss = loss_of(of, batch)
            loss.backward()
            return loss.item()

        return optimizer.step(closure)

    [(mine, whole)] = batches(model, 1)
    loss = fit(model, distributed(model, lbfgs), mine)
    assert_close(loss.item(), fit(reference, lbfgs(reference), whole))
    assert_like(model, reference)


def test_misuse_is_refused(model, rank):
    named = list(model.named_parameters())
    for options, text in [
        ({"named_parameters": named[1:]}, "lacks 1"),
        ({"named_parameters": named * 2}, "twice"),
        ({"named_parameters": model.parameters()}, "pairs"),
        ({"groups": -1}, "positive number"),
        ({"op": hvd.Sum, "gradient_predivide_factor": 2}, "needs op=Average"),
        ({"backward_passes_per_step": 0}, "1 or more"),
    ]:
        with pytest.raises(ValueError, match=text):
            hvd.DistributedOptimizer(sgd(model), **options)
    optimizer, batch = distributed(model), batches(model)[0][0]
    loss_of(model, batch).backward()
    with pytest.raises(AssertionError, match="between backward"):
        optimizer.zero_grad()
    with pytest.raises(AssertionError, match="synchronize"), optimizer.skip_synchronize():
        optimizer.step()
    with pytest.raises(AssertionError, match="backward_passes_per_step=1"):
        loss_of(model, batch).backward()
    model[0].bias.requires_grad_(rank == 0)
    with pytest.raises(hvd.OutOfSyncError, match=r"rank 0: '0\.bias' float64\[520\]"):
        optimizer.step()


def test_a_scaler_without_synchronize_keeps_the_ranks_equal_or_is_refused(model, device):
    def train(optimizer):
        scaler = torch.amp.GradScaler(device, init_scale=4)
        for mine, _ in batches(model, 5):
            optimizer.zero_grad()
            scaler.scale(loss_of(model, mine)).backward()
            scaler.step(optimizer)
            scaler.update()

    train(distributed(model.float()))
    hvd.assert_in_sync(model)
    with pytest.raises(AssertionError, match="synchronize"):
        train(distributed(model, lambda m: torch.optim.Adam(m.parameters(), fused=True)))


def test_a_closure_without_a_backward_pass_reduces_nothing_again(model, reference, size):
    optimizer = distributed(model, op=hvd.Sum)
    [(mine, whole)] = batches(model, 1)
    loss_of(model, mine).backward()
    with torch.inference_mode():
        optimizer.step(lambda: None)
    (loss_of(reference, whole) * size).backward()
    assert_close(model[0].bias.grad, reference[0].bias.grad)


def test_an_old_synchronize_does_not_excuse_new_gradients(model):
    optimizer = distributed(model, backward_passes_per_step=2)
    optimizer.synchronize()
    loss_of(model, batches(model)[0][0]).backward()
    with pytest.raises(AssertionError, match="synchronize"), optimizer.skip_synchronize():
        optimizer.step()
    with pytest.raises(TypeError, match="state_dict"):
        copy.deepcopy(optimizer)
