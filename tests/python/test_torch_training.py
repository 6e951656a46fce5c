"""Training on two or more ranks, against one process that sees the combined batch."""

import copy
import gc
import os

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_models import (
    Doubling,
    assert_like,
    batches,
    distributed,
    loss_of,
    make_model,
    sgd,
    take_step,
)

import ringrun.torch as hvd


@pytest.fixture
def model(device):
    return make_model(device)


@pytest.fixture
def reference(model):
    return copy.deepcopy(model)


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
