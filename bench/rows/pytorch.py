"""ringrun.torch beside PyTorch's Gloo and DDP, and beside the real Horovod, on two ranks."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

from bench.figures import Figure, Race
from bench.measure import (
    KEEP_PAGES,
    PYTHON_WORKER,
    TIME_LIMIT,
    Row,
    added,
    cluster_of,
    set_congestion_control,
)
from bench.peers.libraries import MPICH_OVER_TCP
from tests.testbed import ROOT, Job, Machine
from tests.testbed.environments import python_in

WORKER = "-m", "bench.workers.torch_steps"
MODELS = "400 small tensors", "8 million weights", "a convolutional net", "a transformer", "an LSTM"
# The tensors' number, bytes and type, and the target.
ALLREDUCES = {
    "8 B": ("1 8 float32", 25),
    "300 kB": ("1 300000 float32", 1),
    "4 MiB": (f"1 {4 << 20} float32", 3),
    "64 MiB": (f"1 {64 << 20} float32", 3),
    "3 MB of float16": ("1 3000000 float16", 1),
    "1,000 named tensors of 4 KiB": ("1000 4096 float32", 1),
}


def under_ringrun(machine: Machine, hosts: str, task: str, *arguments: object) -> Job:
    command = python_in("torch"), *WORKER, task, "ringrun", *arguments
    return machine.launch(f"--no-prefix -H {hosts}", *command, env=PYTHON_WORKER)


def times(machine: Machine, hosts: str, task: str, *arguments: object) -> list[Any]:
    """What the worker reports under ringrun, and then under Horovod."""
    machine.sandbox.environment |= KEEP_PAGES
    ours = under_ringrun(machine, hosts, task, *arguments).wait(TIME_LIMIT)
    python = python_in("horovod")
    network = MPICH_OVER_TCP.split() if "," in hosts else []
    mpirun = python.with_name("mpirun"), "-hosts", hosts, "-np", 2, *network
    command = *mpirun, python, *WORKER, task, "horovod", *arguments
    theirs = machine.run(*command, env=PYTHON_WORKER | {"PYTHONPATH": ROOT}, timeout=TIME_LIMIT)
    return [json.loads(result.check().stdout.splitlines()[-1]) for result in (ours, theirs)]


def allreduce(here: Machine, rounds: int) -> Iterator[Figure]:
    subjects = (subject for subject, _ in ALLREDUCES.values())
    ours, theirs = times(here, "localhost:2", "allreduce", 2 * rounds, *subjects)
    for title, (subject, target) in ALLREDUCES.items():
        runs = ours[subject] | {"Horovod": theirs[subject]["horovod"]}
        found = {name: 1e6 * median(seconds) for name, seconds in runs.items()}
        yield Race(f"Allreduce of {title}", "PyTorch", "µs", found.pop("ringrun"), found, target)


def steps(machine: Machine, hosts: str, where: str, rounds: int) -> Iterator[Figure]:
    ours, theirs = times(machine, hosts, "step", 4 * rounds, *MODELS)
    for model in MODELS:
        peers = {"DDP": added(ours[model], "DDP"), "Horovod": added(theirs[model], "horovod")}
        work = f"Added to a {1000 * median(ours[model]['alone']):.0f} ms step of {model}, {where}"
        floor = added(ours[model], "floor") if "floor" in ours[model] else None
        yield Race(work, "PyTorch", "ms", added(ours[model], "ringrun"), peers, 2, floor)


def one_host(here: Machine, rounds: int) -> Iterator[Figure]:
    return steps(here, "localhost:2", "one host", rounds)


def two_hosts(here: Machine, rounds: int) -> Iterator[Figure]:
    with cluster_of(here, 2) as cluster:
        set_congestion_control(cluster.nodes, tuned=True)
        yield from steps(cluster["node1"], "node1:1,node2:1", "two hosts", rounds)


def peak_mib_of_ranks(job: Job) -> float:
    """The most memory that the ranks held together, with shared pages counted once."""
    peak = 0
    while job.running:
        ranks = job.workers()
        with suppress(OSError):  # A rank has just exited.
            for _ in range(50):
                text = "".join(Path(f"/proc/{each.pid}/smaps_rollup").read_text() for each in ranks)
                peak = max(peak, sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", text))))
                time.sleep(0.002)
    job.wait().check()
    return peak / 1024


def memory(here: Machine, _rounds: int) -> Iterator[Figure]:
    for model in "8 million weights", "a transformer":
        ours, theirs = (
            peak_mib_of_ranks(under_ringrun(here, "localhost:2", "memory", 1, name, model))
            for name in ("ringrun", "DDP")
        )
        yield Race(f"Peak memory in training {model}", "PyTorch", "MiB", ours, {"DDP": theirs})


ROWS: dict[str, Row] = {
    "allreduce": allreduce,
    "one-host": one_host,
    "two-hosts": two_hosts,
    "memory": memory,
}
