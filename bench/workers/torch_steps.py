"""One rank of the PyTorch rows. The contenders take turns, and rank 0 prints their times."""

from __future__ import annotations  # The real Horovod comes with Python 3.9.

import copy
import importlib
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributed, nn

from bench.workers import wire
from bench.workers.torch_models import MODELS
from bench.workers.turns import Once, take_turns

task, library, rounds, *subjects = sys.argv[1:]
hvd: Any = importlib.import_module(f"{library}.torch")
BESIDE_GLOO = library == "ringrun"


def trainer(contender: str, original: nn.Module, batch: Tensor) -> Once:
    model = copy.deepcopy(original)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    if contender == "DDP":
        model = nn.parallel.DistributedDataParallel(
            model, gradient_as_bucket_view=True, broadcast_buffers=False
        )
    elif contender != "alone":
        optimizer = hvd.DistributedOptimizer(optimizer, model.named_parameters())

    def step() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        return time.perf_counter() - start

    return step


def reducer(reduce: Callable[[list[Tensor]], object], count: int, size: int, dtype: Any) -> Once:
    whole = torch.empty(count, size // dtype.itemsize, dtype=dtype)
    tensors = list(whole)
    expected = hvd.size() * (hvd.size() + 1) / 2

    def once() -> float:
        whole.fill_(hvd.rank() + 1)
        start = time.perf_counter()
        reduce(tensors)
        elapsed = time.perf_counter() - start
        if not whole.min().item() == whole.max().item() == expected:
            raise RuntimeError("a sum is wrong")
        return elapsed

    return once


def blocking(tensors: list[Tensor]) -> None:
    hvd.allreduce_(tensors[0], op=hvd.Sum)


def named(tensors: list[Tensor]) -> None:
    handles = [hvd.allreduce_async_(t, name=str(k), op=hvd.Sum) for k, t in enumerate(tensors)]
    for handle in handles:
        hvd.synchronize(handle)


def with_gloo(tensors: list[Tensor]) -> None:
    if len(tensors) == 1:
        distributed.all_reduce(tensors[0])
    else:
        distributed.group.WORLD.allreduce_coalesced(tensors).wait()  # type: ignore[union-attr]


def reducers(subject: str) -> dict[str, Once]:
    count, size, dtype = subject.split()
    ways = {library: blocking if count == "1" else named}
    if BESIDE_GLOO:
        ways["Gloo"] = with_gloo
    shape = int(count), int(size), getattr(torch, dtype)
    return {name: reducer(way, *shape) for name, way in ways.items()}


def trainers(model: str) -> dict[str, Once]:
    torch.manual_seed(0)
    original, batch = MODELS[model]()
    names = ["alone", library] + ["DDP"] * BESIDE_GLOO
    found = {name: trainer(name, original, batch) for name in names}
    if BESIDE_GLOO and hvd.cross_size() > 1:
        link = wire.connect(hvd.rank(), hvd.broadcast_object)
        size = sum(weight.nbytes for weight in original.parameters())
        found["floor"] = wire.with_exchange(trainer("alone", original, batch), link, size)
    return found


def maximum(value: float) -> float:
    return float(hvd.allreduce(torch.tensor(value, dtype=torch.float64), op=hvd.Max))


def main() -> None:
    torch.set_num_threads(1)
    hvd.init()
    if BESIDE_GLOO:
        distributed.init_process_group("gloo")
    if task == "memory":  # The caller watches.
        contender, model = subjects
        step = trainer(contender, *MODELS[model]())
        for _ in range(20):
            step()
        hvd.barrier()
        return
    contenders = {"allreduce": reducers, "step": trainers}[task]
    times = {subject: take_turns(contenders(subject), int(rounds), maximum) for subject in subjects}
    if hvd.rank() == 0:
        print(json.dumps(times))


if __name__ == "__main__":
    main()
