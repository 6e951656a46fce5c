#!/usr/bin/env python3
"""Measures how soon other launchers' programs start under ringrun, and under their own."""

import argparse
import socket
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest import SkipTest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench.launchers import ENVIRONMENT, MPICH, RINGRUN
from bench.measure import compare, milliseconds, verdict
from tests.testbed import ROOT, Job, Machine, Sandbox
from tests.testbed.environments import python_in
from tests.testbed.mpi import find_mpi

# The wrapper's first collective checks that all ranks have the same parameters.
DDP = """
import os, time, torch
torch.distributed.init_process_group("gloo")
torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
os.write(1, f"{time.time()}\\n".encode())
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""


def row_ddp(here: Machine, rounds: int) -> None:
    """a DDP script on 2 ranks, until both are past their first collective"""
    python, script = python_in("torch"), here.write("ddp.py", DDP)
    here.sandbox.environment |= {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}

    def by_hand() -> list[Job]:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": probe.getsockname()[1]}
        return [here.start(python, script, env=job | {"RANK": r, "WORLD_SIZE": 2}) for r in (0, 1)]

    def until_collective(start: Callable[[], list[Job]]) -> float:
        began = time.time()
        stamps = [float(word) for job in start() for word in job.wait().check().stdout.split()]
        return (max(stamps) - began) * 1000

    torchrun = [python, "-m", "torch.distributed.run", "--nproc-per-node=2", script]
    starts: dict[str, Callable[[], list[Job]]] = {
        "ringrun": lambda: [here.launch("-np 2 --no-prefix", python, script)],
        "by hand": by_hand,
        "torchrun": lambda: [here.start(*torchrun)],
    }
    runs = {name: partial(until_collective, start) for name, start in starts.items()}
    times = compare("DDP on 2 ranks, until the first collective", runs, rounds)
    extra = times["ringrun"] / times["by hand"] - 1
    verdict(f"{extra:+.1%} over workers started by hand", "+5%", extra <= 0.05)


def row_mpich(here: Machine, rounds: int) -> None:
    """an MPICH program's start, one allreduce and exit, on 2 and 16 ranks"""
    here.sandbox.environment |= {"UCX_TLS": "self,sm"}
    for name in "debian-mpich", "conda-mpich":
        mpi = find_mpi(name)
        binary = mpi.build(ROOT / "bench/one_allreduce_mpi.c", here.directory / name)
        for ranks in 2, 16:
            commands = {
                "ringrun": RINGRUN.local(ranks, binary),
                "Hydra": [mpi.mpirun, *MPICH.local(ranks, binary)[1:]],
            }
            runs = {each: partial(milliseconds, here, argv) for each, argv in commands.items()}
            times = compare(f"{name}, {ranks} ranks", runs, 3 * rounds)
            ratio = times["Hydra"] / times["ringrun"]
            verdict(f"{ratio:.2f}x Hydra", "1x", ratio >= 1)


ROWS = {"ddp": row_ddp, "mpich": row_mpich}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contender (5)")
    parser.add_argument("--only", choices=ROWS, help="by default, all rows")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    for name in [arguments.only] if arguments.only else ROWS:
        with closing(Sandbox()) as sandbox:
            sandbox.environment |= ENVIRONMENT
            try:
                ROWS[name](Machine(sandbox), arguments.rounds)
            except SkipTest as missing:
                print(f"\nSkipped {name}: {missing}")


if __name__ == "__main__":
    main()
