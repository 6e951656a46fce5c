"""PyTorch's tensors in the collectives, for two or more ranks."""

import pytest
import torch
from torch.testing import assert_close

import ringrun
import ringrun.torch as hvd

INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, torch.complex64], ids=str)
def test_every_form_on_every_type(dtype, rank, size, device):
    inputs = (torch.arange(size * size * 6).reshape(size, size * 2, 3) % 7).to(device, dtype)
    mine, total = inputs[rank], inputs.sum(0).to(dtype)
    wait, exact = hvd.synchronize, {"rtol": 0, "atol": 0}
    sums = [
        hvd.allreduce(mine, op=hvd.Sum),
        hvd.allreduce_(mine.clone(), average=False),
        wait(hvd.allreduce_async(mine, op=hvd.Sum)),
        wait(hvd.allreduce_async_(mine.clone(), op=hvd.Sum)),
        *hvd.grouped_allreduce([mine, mine], op=hvd.Sum),
        *hvd.grouped_allreduce_([mine.clone(), mine.t().contiguous().t()], op=hvd.Sum),
        *wait(hvd.grouped_allreduce_async([mine], op=hvd.Sum)),
        *wait(hvd.grouped_allreduce_async_([mine.clone()], op=hvd.Sum)),
    ]
    assert_close(sums, [total] * 10, **exact)
    copies = [
        hvd.broadcast(mine, 1),
        hvd.broadcast_(mine.clone(), 1),
        wait(hvd.broadcast_async(mine, 1)),
        wait(hvd.broadcast_async_(mine.clone(), 1)),
    ]
    assert_close(copies, [inputs[1]] * 4, **exact)
    gathered = [
        hvd.allgather(mine),
        wait(hvd.allgather_async(mine)),
        *hvd.grouped_allgather([mine]),
        *wait(hvd.grouped_allgather_async([mine])),
    ]
    assert_close(gathered, [inputs.flatten(0, 1)] * 4, **exact)
    shares = [
        hvd.reducescatter(mine, op=hvd.Sum),
        wait(hvd.reducescatter_async(mine, op=hvd.Sum)),
        *hvd.grouped_reducescatter([mine], op=hvd.Sum),
        *wait(hvd.grouped_reducescatter_async([mine], op=hvd.Sum)),
    ]
    assert_close(shares, [total.chunk(size)[rank]] * 4, **exact)
    assert_close(hvd.alltoall(mine), inputs.chunk(size, 1)[rank].flatten(0, 1), **exact)


def test_bools_and_types_that_only_travel(rank, size, device):
    flags = torch.tensor([True, rank == 1, False], device=device)
    assert hvd.allreduce(flags, op=hvd.Sum).tolist() == [True, True, False]
    assert hvd.allreduce(flags, op=hvd.Min).tolist() == [True, False, False]
    assert hvd.broadcast_(flags, 1).tolist() == [True, True, False]
    eight_bits = torch.tensor([rank], device=device).to(torch.float8_e4m3fn)
    assert hvd.allgather(eight_bits).float().tolist() == list(range(size))
    with pytest.raises(ValueError, match="does not support the tensor's type"):
        hvd.allreduce(eight_bits)


def test_lazy_views_and_empty_tensors(rank, device):
    numbers = torch.tensor([1 + 2j], device=device)
    assert hvd.allreduce(numbers.conj()).item() == 1 - 2j
    assert hvd.allreduce(numbers.conj().imag).item() == -2
    assert hvd.allreduce(torch.ones(1, device=device).expand(3)).tolist() == [1] * 3
    assert hvd.allgather(torch.ones(0, 2, device=device)).shape == (0, 2)
    assert hvd.allreduce(torch.ones(0, device=device)).shape == (0,)
    parameter = torch.nn.Parameter(torch.full((2, 3), float(rank), device=device).t())
    assert hvd.broadcast_(parameter, 1).tolist() == [[1, 1]] * 3


def test_the_plain_package_returns_a_dlpack_array_in_its_own_kind(size):
    values = torch.ones(2, 3, dtype=torch.bfloat16)
    assert_close(ringrun.allreduce(values, op=ringrun.Sum), values * size)
    columns = torch.ones(2, 3).t()
    assert_close(ringrun.allreduce_(columns, op=ringrun.Sum), torch.full((3, 2), float(size)))


@pytest.mark.parametrize("kind", ["fp16", "bf16"])
def test_compression_rounds_and_restores_the_type(kind, device):
    values = torch.tensor([1 + 2.0**-14], device=device)
    assert_close(hvd.allreduce(values, compression=getattr(hvd.Compression, kind)), values.round())
    assert hvd.allreduce(values.long(), compression=hvd.Compression.fp16).dtype == torch.int64


def test_gradients_flow_through_each_collective(rank, size, device):
    def gradient(collective, rows=size):
        mine = torch.ones(rows, device=device, requires_grad=True)
        (collective(mine) * (rank + 1)).sum().backward()
        return mine.grad.tolist()

    weights = [float(each + 1) for each in range(size)]
    mean = sum(weights) / size
    assert gradient(hvd.allreduce) == [mean] * size
    assert gradient(lambda t: hvd.allreduce(t, op=hvd.Sum, name="x")) == [mean * size] * size
    assert gradient(lambda t: sum(hvd.grouped_allreduce([t, t * 2]))) == [mean * 3] * size
    assert gradient(lambda t: hvd.allreduce(t, compression=hvd.Compression.fp16)) == [mean] * size
    assert gradient(hvd.allgather, rows=rank) == [mean] * rank
    assert gradient(lambda t: hvd.broadcast(t, 1)) == [mean * (rank == 1)] * size
    assert gradient(hvd.reducescatter) == weights
    assert gradient(lambda t: hvd.alltoall(t, [1] * size)[0], rows=size + 1) == [*weights, 0]
    with pytest.raises(RuntimeError, match="Max has no gradient"):
        gradient(lambda t: hvd.allreduce(t, op=hvd.Max))
    assert len(hvd.grouped_allreduce(torch.nn.Linear(1, 1, device=device).parameters())) == 2
    with torch.no_grad():
        assert not hvd.allreduce(torch.ones(1, requires_grad=True)).requires_grad


def test_sparse_tensors(rank, size, device):
    inputs = torch.eye(size + 1, 4, device=device).expand(size, -1, -1).clone()
    inputs[0] = 0
    inputs[1, -1] = 5
    for op, expected in ((hvd.Sum, inputs.sum(0)), (hvd.Average, inputs.mean(0))):
        result = hvd.sparse_allreduce_async(inputs[rank].to_sparse(1), "sparse", op)()
        assert result.is_sparse
        assert_close(result.to_dense(), expected)
    with pytest.raises(hvd.HorovodInternalError):
        hvd.sparse_allreduce_async(torch.ones(rank + 1).to_sparse(), "uneven", hvd.Sum)()
    with pytest.raises(ValueError, match="sparse_allreduce_async"):
        hvd.allreduce(inputs.to_sparse())


@pytest.mark.parametrize("shape", [(5,), (5, 3), (5, 2, 3)])
@pytest.mark.parametrize(
    "options", [{}, {"momentum": None}, {"affine": False}, {"track_running_stats": False}], ids=str
)
def test_batch_norm_equals_one_over_the_combined_batch(shape, options, rank, size, device):
    torch.manual_seed(0)
    counts = [3, 0, *range(1, size - 1)] if len(shape) == 2 else list(range(1, size + 1))
    kind = torch.nn.BatchNorm2d if len(shape) == 3 else torch.nn.BatchNorm1d
    plain, synced = (
        each(5, **options).to(device, torch.float64) for each in (kind, hvd.SyncBatchNorm)
    )
    for parameter in plain.parameters():
        torch.nn.init.normal_(parameter)
    synced.load_state_dict(plain.state_dict())
    for _ in range(2):
        whole, weights = torch.randn(2, sum(counts), *shape, dtype=torch.float64, device=device)
        whole = (whole + 100).requires_grad_()
        mine = whole.split(counts)[rank].detach().requires_grad_()
        expected, output = plain(whole), synced(mine)
        (expected * weights).sum().backward()
        (output * weights.split(counts)[rank]).sum().backward()
        assert_close(output, expected.split(counts)[rank])
        assert_close(mine.grad, whole.grad.split(counts)[rank])
    totals = [hvd.allreduce(parameter.grad, op=hvd.Sum) for parameter in synced.parameters()]
    assert_close(totals, [parameter.grad for parameter in plain.parameters()])
    assert_close(synced.state_dict(), plain.state_dict())
    assert_close(synced.eval()(whole), plain.eval()(whole))


def test_batch_norm_in_mixed_precision(rank, size, device):
    torch.manual_seed(0)
    whole = torch.randn(size * 8, 3, 4, device=device).bfloat16().requires_grad_()
    mine = whole.chunk(size)[rank].detach().requires_grad_()
    with torch.autocast(device, torch.bfloat16):
        expected = torch.nn.BatchNorm1d(3, device=device)(whole)
        output = hvd.SyncBatchNorm(3, device=device)(mine)
    expected.relu().sum().backward()
    output.relu().sum().backward()
    assert_close(output, expected.chunk(size)[rank])
    assert_close(mine.grad, whole.grad.chunk(size)[rank], atol=0.02, rtol=0.02)
