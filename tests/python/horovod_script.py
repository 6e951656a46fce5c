"""Uses most of horovod.torch and prints the results, to compare ringrun with the real Horovod."""

import inspect
import json

import horovod.torch as hvd
import torch
from horovod.common.exceptions import HorovodInternalError
from horovod.torch.mpi_ops import Sum

first = hvd.ProcessSet([0])
hvd.init(process_sets=[first])
rank = hvd.rank()
results = {}


def plain(value):
    if isinstance(value, torch.Tensor):
        return [str(value.dtype), value.to_dense().tolist()]
    return [plain(each) for each in value] if isinstance(value, (list, tuple)) else value


def record(label, call):
    try:
        results[label] = plain(call())
    except (HorovodInternalError, ValueError, AssertionError) as error:
        kinds = {"internal": HorovodInternalError, "value": ValueError, "assertion": AssertionError}
        results[label] = next(name for name, kind in kinds.items() if isinstance(error, kind))


def rows(dtype=torch.float32, count=5):
    return (torch.arange(count * 2).view(count, 2) * (1 - 3 * rank) + rank).to(dtype)


def gradient(collective):
    mine = rows().requires_grad_()
    output = collective(mine)
    (output * (torch.arange(len(output))[:, None] + 10 * rank)).sum().backward()
    return mine.grad


def train(passes=1, clip=False, unused=False, sparse=False, **options):
    weights = torch.nn.Parameter(torch.arange(8.0, dtype=torch.float64).view(4, 2) / 8)
    extra = torch.nn.Parameter(torch.ones(2, dtype=torch.float64))
    named = [(f"weights{len(results)}", weights), (f"extra{len(results)}", extra)]
    local = torch.optim.SGD([weights, extra], 0.125, 0.5, weight_decay=0 if sparse else 0.25)
    optimizer = hvd.DistributedOptimizer(local, named, backward_passes_per_step=passes, **options)
    for step in range(3):
        optimizer.zero_grad()
        for _ in range(passes):
            found = torch.nn.functional.embedding(
                torch.tensor([rank, step]), weights, sparse=sparse
            )
            (found if unused and rank else found * extra).square().sum().backward()
        if clip:
            optimizer.synchronize()
            torch.nn.utils.clip_grad_value_([weights, extra], 0.5)
            with optimizer.skip_synchronize():
                optimizer.step()
        else:
            optimizer.step()
    return weights.detach(), extra.detach()


def misuse(second_call):
    weight = torch.nn.Parameter(torch.ones(1))
    optimizer = hvd.DistributedOptimizer(
        torch.optim.SGD([weight], 1), [(str(len(results)), weight)]
    )
    weight.sum().backward()
    try:
        second_call(weight, optimizer)
    finally:
        optimizer.synchronize()


def join():
    return [hvd.allreduce(rows(), name=f"uneven{step}") for step in range(2 * rank)], hvd.join()


def record_typed(dtype):
    for op in ("Average", "Sum", "Min", "Max", "Product"):
        record(f"{op} {dtype}", lambda op=op: hvd.allreduce(rows(dtype), op=getattr(hvd, op)))
    scales = {"prescale_factor": 0.5, "postscale_factor": 3}
    record(f"scaled {dtype}", lambda: hvd.allreduce(rows(dtype), **scales))
    record(f"reducescatter {dtype}", lambda: hvd.reducescatter(rows(dtype), **scales))


for each in (torch.int32, torch.int64, torch.float16, torch.float32, torch.float64):
    record_typed(each)
record("places", lambda: [rank, hvd.size(), hvd.local_rank(), hvd.cross_rank(), hvd.cross_size()])
record("constants", lambda: [hvd.Average, hvd.Sum, hvd.Adasum, hvd.Min, hvd.Max, hvd.Product])
record("set", lambda: [first.size(), first.rank(), first.included(), first.process_set_id])
record("set not added", lambda: [hvd.ProcessSet([1]).size(), hvd.ProcessSet([1]).included()])
record("in a set", lambda: hvd.allreduce(rows(), process_set=first))
record("adasum", lambda: hvd.allreduce(rows(torch.float64), op=hvd.Adasum))
record("compressed", lambda: hvd.allreduce(rows() / 3, compression=hvd.Compression.fp16, op=Sum))
record("grouped", lambda: hvd.grouped_allreduce_([rows(), rows(count=1)], False))
record("ragged", lambda: hvd.allgather(rows(torch.uint8, rank + 1)))
record("grouped ragged", lambda: hvd.grouped_allgather([rows(count=rank + 1), rows()]))
record("broadcast", lambda: hvd.broadcast(rows(torch.int16), 1))
record("alltoall", lambda: hvd.alltoall(rows(count=4)))
record("alltoall splits", lambda: hvd.alltoall(rows(), [rank + 1, 2]))
record("alltoall async", lambda: hvd.synchronize(hvd.alltoall_async(rows(count=4))))
record("sparse", lambda: hvd.sparse_allreduce_async(rows().to_sparse(), "s", hvd.Average)())
record("objects", lambda: [hvd.broadcast_object(rank, 1), hvd.allgather_object({"rank": rank})])
record("allreduce gradient", lambda: gradient(lambda t: hvd.allreduce(t, prescale_factor=3)))
record("allgather gradient", lambda: gradient(hvd.allgather))
record("broadcast gradient", lambda: gradient(lambda t: hvd.broadcast(t, 1)))
record("alltoall gradient", lambda: gradient(lambda t: hvd.alltoall(t, [rank, 5 - rank])[0]))
record("reducescatter gradient", lambda: gradient(hvd.reducescatter))
record("reducescatter sum gradient", lambda: gradient(lambda t: hvd.reducescatter(t, op=Sum)))
record("other shapes", lambda: hvd.allreduce(rows(count=rank + 1)))
record("other types", lambda: hvd.allreduce(rows(torch.int32 if rank else torch.int64)))
record("other roots", lambda: hvd.broadcast(rows(), rank))
record("average and op", lambda: hvd.allreduce(rows(), average=True, op=Sum))
record("rows do not divide", lambda: hvd.alltoall(rows()))
record("too many rows", lambda: hvd.alltoall(rows(), [5, 5]))
record("train", train)
record("train sum", lambda: train(op=Sum))
record("train accumulating", lambda: train(passes=2))
record("train clipping", lambda: train(clip=True))
record("train unused", lambda: train(unused=True))
record("train sparse", lambda: train(sparse=True))
record("train predivided", lambda: train(gradient_predivide_factor=4, groups=1))
record("train compressed", lambda: train(compression=hvd.Compression.fp16, op=Sum))
record("train adasum", lambda: train(op=hvd.Adasum))
record("early zero_grad", lambda: misuse(lambda _, optimizer: optimizer.zero_grad()))
record("second backward", lambda: misuse(lambda weight, _: weight.sum().backward()))
record("join", join)

parameters = {
    name: list(inspect.signature(value).parameters)
    for name, value in vars(hvd).items()
    if callable(value) and not isinstance(value, type) and not name.startswith("_")
}
everything = hvd.allgather_object(results)
if rank == 0:
    print(json.dumps({"results": everything, "parameters": parameters}))
