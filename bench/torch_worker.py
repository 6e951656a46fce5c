"""One rank of bench/pytorch.py. The contenders take turns, and rank 0 prints their times."""

from __future__ import annotations  # The real Horovod comes with Python 3.9.

import copy
import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributed, nn

Turn = Callable[[], float]

task, library, *subjects = sys.argv[1:]
hvd: Any = importlib.import_module(f"{library}.torch")
BESIDE_GLOO = library == "ringrun"
ROUNDS = 27
SECONDS_PER_TURN = 0.1


def small_tensors() -> tuple[nn.Module, Tensor]:
    blocks = (layer for _ in range(200) for layer in (nn.Linear(64, 64), nn.Tanh()))
    model = nn.Sequential(*blocks)
    for weight in list(model.parameters())[::2]:
        nn.init.orthogonal_(weight)  # Or the gradients vanish into slow subnormal numbers.
    return model, torch.randn(32, 64)


def large_tensors() -> tuple[nn.Module, Tensor]:
    model = nn.Sequential(nn.Linear(2000, 2000), nn.ReLU(), nn.Linear(2000, 2000))
    return model, torch.randn(64, 2000)


def convolutional() -> tuple[nn.Module, Tensor]:
    layers: list[nn.Module] = []
    for before, after in ((3, 32), (32, 64), (64, 128), (128, 256)):
        layers += [nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU()]
        layers += [nn.Conv2d(after, after, 3, 1, 1), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(1024, 10)), torch.randn(16, 3, 32, 32)


def transformer() -> tuple[nn.Module, Tensor]:
    layers = (nn.TransformerEncoderLayer(192, 4, 768, 0, batch_first=True) for _ in range(4))
    model = nn.Sequential(nn.Embedding(2000, 192), *layers, nn.Linear(192, 2000))
    return model, torch.randint(2000, (4, 32))


MODELS = {f.__name__: f for f in (small_tensors, large_tensors, convolutional, transformer)}


def trainer(contender: str, original: nn.Module, batch: Tensor) -> Turn:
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


def reducer(reduce: Callable[[Tensor], Any], size: int) -> Turn:
    tensor = torch.empty(size // 4)
    expected = hvd.size() * (hvd.size() + 1) / 2

    def once() -> float:
        tensor.fill_(hvd.rank() + 1)
        start = time.perf_counter()
        result = reduce(tensor)
        elapsed = time.perf_counter() - start
        low, high = torch.aminmax(tensor if result is None else result)
        if not low.item() == high.item() == expected:
            raise RuntimeError("a sum is wrong")
        return elapsed

    return once


def take_turns(contenders: dict[str, Turn]) -> dict[str, float]:
    """Seconds per call: the median over the rounds of the slowest rank's mean."""

    def slowest_mean(turn: Turn, calls: int) -> float:
        hvd.barrier()
        turn()
        mean = torch.tensor(sum(turn() for _ in range(calls)) / calls, dtype=torch.float64)
        return float(hvd.allreduce(mean, op=hvd.Max))

    calls = {}
    for name, turn in contenders.items():
        slowest_mean(turn, 2)
        calls[name] = max(2, min(2000, round(SECONDS_PER_TURN / slowest_mean(turn, 1))))
    rounds = [
        {name: slowest_mean(turn, calls[name]) for name, turn in contenders.items()}
        for _ in range(ROUNDS if BESIDE_GLOO else ROUNDS // 6)
    ]
    return {name: statistics.median(each[name] for each in rounds) for name in contenders}


def time_allreduce(size: str) -> dict[str, float]:
    ways: dict[str, Callable[[Tensor], Any]] = {
        library: lambda tensor: hvd.allreduce_(tensor, op=hvd.Sum),
        f"{library}, out of place": lambda tensor: hvd.allreduce(tensor, op=hvd.Sum),
    }
    if BESIDE_GLOO:
        ways["Gloo"] = distributed.all_reduce
    return take_turns({name: reducer(way, int(size)) for name, way in ways.items()})


def time_step(model: str) -> dict[str, float]:
    torch.manual_seed(0)
    parts = MODELS[model]()
    names = ["alone", library] + ["DDP"] * BESIDE_GLOO
    return take_turns({name: trainer(name, *parts) for name in names})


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
    measure = {"allreduce": time_allreduce, "step": time_step}[task]
    times = {subject: measure(subject) for subject in subjects}
    if hvd.rank() == 0:
        print(json.dumps(times))


if __name__ == "__main__":
    main()
