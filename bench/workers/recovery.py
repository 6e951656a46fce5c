"""Trains a small model until the file "go" exists, under torchrun or ringrun, elastic or not.

Each time it has joined, it prints when its first collective ended.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path

import torch

model = torch.nn.Linear(64, 64)


def train(rank: int, size: int, allreduce: Callable[[torch.Tensor], object]) -> None:
    allreduce(torch.zeros(1))
    joined_at = time.monotonic()
    print(f"joined rank={rank} size={size} time={joined_at:.6f}", flush=True)
    while not Path("go").exists():
        model.zero_grad()
        model(torch.randn(8, 64)).square().mean().backward()
        assert model.weight.grad is not None
        allreduce(model.weight.grad)
        time.sleep(0.002)


def with_restarts() -> None:
    torch.distributed.init_process_group("gloo")
    rank, size = torch.distributed.get_rank(), torch.distributed.get_world_size()
    train(rank, size, torch.distributed.all_reduce)


def elastically() -> None:
    import ringrun.torch as rr

    def run(state: rr.elastic.TorchState) -> None:
        def step(tensor: torch.Tensor) -> None:
            rr.allreduce_(tensor)
            state.commit()

        train(rr.rank(), rr.size(), step)

    rr.init()
    rr.elastic.run(run)(rr.elastic.TorchState(model))


if "RINGRUN_WORKER" in os.environ:
    elastically()
else:
    with_restarts()
