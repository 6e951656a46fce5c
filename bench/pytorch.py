#!/usr/bin/env python3
"""Times ringrun.torch beside PyTorch's Gloo and DDP, and beside the real Horovod, on two ranks.

Needs `scripts/environment numpy torch horovod` and `scripts/build`, and root for two hosts.
"""

import argparse
import json
import re
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench.measure import compare, verdict
from tests.testbed import Job, Machine, NamespaceCluster, Sandbox
from tests.testbed.environments import WITH_PACKAGE, python_in

WORKER = Path(__file__).with_name("torch_worker.py")
MODELS = ("small_tensors", "large_tensors", "convolutional", "transformer")
ENVIRONMENT = {**WITH_PACKAGE, "OMP_NUM_THREADS": "1"}
# Otherwise a step's time depends more on when malloc returns pages than on the contender.
KEEP_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
TIME_LIMIT = 600


def under_ringrun(machine: Machine, hosts: str, task: str, *subjects: object) -> Job:
    command = python_in("torch"), WORKER, task, "ringrun", *subjects
    return machine.launch(f"--no-prefix -H {hosts}", *command, env=ENVIRONMENT)


def times(machine: Machine, hosts: str, task: str, *subjects: object) -> list[Any]:
    """What the worker reports under ringrun, and then under Horovod."""
    ours = under_ringrun(machine, hosts, task, *subjects).wait(TIME_LIMIT)
    python = python_in("horovod")
    mpirun = python.with_name("mpirun"), "-hosts", hosts, "-np", 2
    command = *mpirun, python, WORKER, task, "horovod", *subjects
    theirs = machine.run(*command, env={"OMP_NUM_THREADS": "1"}, timeout=TIME_LIMIT)
    return [json.loads(result.check().stdout.splitlines()[-1]) for result in (ours, theirs)]


def row_allreduce(here: Machine) -> None:
    """A blocking allreduce of float32 on one host."""
    ours, theirs = times(here, "localhost:2", "allreduce", 8, 4096, 300_000, 4 << 20, 64 << 20)
    for size in ours:
        found = ours[size] | theirs[size]
        print(f"\nAllreduce of {int(size):,} bytes")
        for name, seconds in found.items():
            print(f"  {name:24}{seconds * 1e6:12.1f} us")
        peer = found["Gloo"] if size == "8" else min(found["Gloo"], found["horovod"])
        ratio, target = peer / found["ringrun"], 25 if size == "8" else 3
        verdict(f"{ratio:.1f}x", f"{target}x", ratio >= target)


def report_steps(machine: Machine, hosts: str) -> None:
    machine.sandbox.environment |= KEEP_PAGES
    ours, theirs = times(machine, hosts, "step", *MODELS)
    for model in MODELS:
        print(f"\nA training step of {model} on {hosts}")
        added = {}
        for name, found in (("ringrun", ours), ("DDP", ours), ("horovod", theirs)):
            alone = found[model]["alone"] * 1000
            added[name] = found[model][name] * 1000 - alone
            print(f"  {name:10} adds {added[name]:7.2f} ms to {alone:6.2f}")
        share = added["ringrun"] / added["DDP"]
        verdict(f"{share:.2f} of what DDP adds", "at most 0.5", share <= 0.5)


def row_step(here: Machine) -> None:
    """The time that distribution adds to a training step, on one host."""
    report_steps(here, "localhost:2")


def row_hosts(here: Machine) -> None:
    """The same on two hosts."""
    with closing(NamespaceCluster(here.sandbox, 2)) as cluster:
        report_steps(cluster["node1"], "node1:1,node2:1")


def peak_mib(job: Job) -> float:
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


def row_memory(here: Machine) -> None:
    """Peak memory of both ranks together."""
    for model in ("large_tensors", "transformer"):
        print(f"\nPeak memory in training {model}")
        peaks = {}
        for name in ("ringrun", "DDP"):
            peaks[name] = peak_mib(under_ringrun(here, "localhost:2", "memory", name, model))
            print(f"  {name:10}{peaks[name]:8.0f} MiB")
        share = peaks["ringrun"] / peaks["DDP"]
        verdict(f"{share:.2f} of DDP's", "at most 1", share <= 1)


def row_import(here: Machine) -> None:
    """The time to import the package, beyond NumPy."""
    code = (
        "import numpy, time; t = time.perf_counter(); import ringrun; print(time.perf_counter()-t)"
    )

    def once() -> float:
        return 1000 * float(
            here.run(python_in("numpy"), "-c", code, env=ENVIRONMENT).check().stdout
        )

    found = compare("import ringrun", {"after NumPy": once}, 9)["after NumPy"]
    verdict(f"{found:.1f} ms", "under 30 ms", found < 30)


ROWS: dict[str, Callable[[Machine], None]] = {
    "allreduce": row_allreduce,
    "step": row_step,
    "hosts": row_hosts,
    "memory": row_memory,
    "import": row_import,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; or all")
    rows = parser.parse_args().rows
    if unknown := set(rows) - ROWS.keys():
        parser.error(f"no row {unknown.pop()}; choose from {', '.join(ROWS)}")
    for name in rows or ROWS:
        with closing(Sandbox()) as sandbox:
            ROWS[name](Machine(sandbox))


if __name__ == "__main__":
    main()
