"""One rank that trains with the timeline off and on in turn.

Prints a line for each model: its name, and the milliseconds of a step in each turn.
"""

import json
import sys
import time

import torch
from torch import nn

import ringrun.torch as hvd
from bench.workers.torch_models import MODELS

STEPS_IN_TURN = 12


def measure(model: nn.Module, batch: torch.Tensor, path: str, turns: int) -> list[list[float]]:
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), lr=1e-3))

    def milliseconds_a_step(recorded: bool) -> float:
        if recorded:
            hvd.start_timeline(path)
        hvd.barrier()
        start = time.perf_counter()
        for _ in range(STEPS_IN_TURN):
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
        hvd.stop_timeline()  # Timed too, since it writes out what is left.
        return (time.perf_counter() - start) * 1000 / STEPS_IN_TURN

    milliseconds_a_step(True)
    pairs = []
    for turn in range(turns):
        times = {on: milliseconds_a_step(on) for on in (turn % 2 == 0, turn % 2 != 0)}
        pairs.append([times[False], times[True]])
    return pairs


def main() -> None:
    torch.set_num_threads(1)
    hvd.init()
    for name in "400 small tensors", "8 million weights":
        print(json.dumps([name, measure(*MODELS[name](), sys.argv[1], int(sys.argv[2]))]))


if __name__ == "__main__":
    main()
