"""How soon other launchers' programs start under ringrun, and under their own."""

import socket
import time
from collections.abc import Callable, Iterator
from functools import partial

from bench.figures import Figure, Race, Reading
from bench.measure import Row, compare, milliseconds
from bench.peers.launchers import MPICH, RINGRUN
from tests.testbed import ROOT, Job, Machine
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


def ddp(here: Machine, rounds: int) -> Iterator[Figure]:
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
    times = compare(runs, rounds)
    ours, floor = times.pop("ringrun"), times.pop("by hand")
    work = "A DDP script on 2 ranks, until its first collective"
    yield Race(work, "shell", "ms", ours, times, floor=floor)
    yield Reading(f"{work}: time beyond workers started by hand", 100 * (ours / floor - 1), "%", 5)


def mpich(here: Machine, rounds: int) -> Iterator[Figure]:
    here.sandbox.environment |= {"UCX_TLS": "self,sm"}
    for name, origin in ("debian-mpich", "Debian's"), ("conda-mpich", "conda-forge's"):
        mpi = find_mpi(name)
        binary = mpi.build(ROOT / "bench/peers/one_allreduce_mpi.c", here.directory / name)
        for ranks in 2, 16:
            commands = {
                "ringrun": RINGRUN.local(ranks, binary),
                "Hydra": [mpi.mpirun, *MPICH.local(ranks, binary)[1:]],
            }
            runs = {each: partial(milliseconds, here, argv) for each, argv in commands.items()}
            times = compare(runs, 3 * rounds)
            work = f"A program for {origin} MPICH on {ranks} ranks"
            yield Race(work, "shell", "ms", times.pop("ringrun"), times)


ROWS: dict[str, Row] = {"ddp": ddp, "mpich": mpich}
