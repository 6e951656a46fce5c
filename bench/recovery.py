#!/usr/bin/env python3
"""Times the way from a worker's death to the next collective, on four test hosts. Needs root."""

import argparse
import re
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench.measure import TIME_LIMIT, compare, verdict
from tests.testbed import Host, Job, NamespaceCluster, Sandbox, program, wait_until
from tests.testbed.environments import WITH_PACKAGE, python_in

HOSTS = 4
SCRIPT = Path(__file__).with_name("recovery_worker.py")
RESTARTS = 100
ELASTIC = f"--min-np {HOSTS - 1}"
JOINED = re.compile(r"joined rank=\d+ size=(\d+) .*time=(\S+)")

Start = Callable[[NamespaceCluster], Sequence[Job]]


def await_generation(jobs: Sequence[Job], sizes: set[int], since: float) -> float:
    """When the last of its ranks ended its first collective."""
    found: list[float] = []

    def is_complete() -> bool:
        lines = JOINED.findall("".join(job.so_far().stdout for job in jobs))
        for size in sorted(sizes):
            times = [float(at) for of, at in lines if int(of) == size and float(at) > since]
            if len(times) == size:
                found.append(max(times))
        return bool(found)

    wait_until(is_complete, lambda: f"no recovery: {jobs[0].so_far()}", TIME_LIMIT)
    return found[0]


def recovery(jobs: Sequence[Job], host: Host, clock: list[float]) -> float:
    """Kills the host's worker. `clock` holds the time of the last death."""
    await_generation(jobs, {HOSTS}, clock[0])
    processes = (each for job in jobs for each in job.processes())
    victim = next(each for each in processes if host.runs(each) and each.variable("RANK"))
    time.sleep(0.2)
    clock[0] = time.monotonic()
    victim.signal()
    # Looking at the output any sooner would take a processor from a quick recovery.
    time.sleep(0.2)
    return (await_generation(jobs, {HOSTS - 1, HOSTS}, clock[0]) - clock[0]) * 1000


def ringrun(flags: str, command: Sequence[object], cluster: NamespaceCluster) -> list[Job]:
    return [cluster.head.launch(f"-H {cluster.host_list()} {flags}", *command, env=WITH_PACKAGE)]


def torchrun(cluster: NamespaceCluster) -> list[Job]:
    flags = (
        f"--nnodes={HOSTS} --nproc-per-node=1 --max-restarts={RESTARTS} --monitor-interval=0.01 "
        "--rdzv-backend=c10d --rdzv-endpoint=node1:29400 --rdzv-id=bench"
    )
    command = (python_in("torch"), "-m", "torch.distributed.run", *flags.split(), SCRIPT)
    # Each attempt gets a store of its own, as under ringrun.
    variables = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": 1, "GLOO_SOCKET_IFNAME": "eth0"}
    return [node.start(*command, env=variables) for node in cluster.nodes]


def contenders() -> dict[str, tuple[str, Start]]:
    script = (python_in("torch"), SCRIPT)
    restarts = f"--max-restarts {RESTARTS} --restart-delay 0"
    native = (program("elastic_worker"),)
    return {
        "elastic": ("C++, elastic", partial(ringrun, ELASTIC, native)),
        "restart": ("C++, --max-restarts", partial(ringrun, restarts, native)),
        "torch-elastic": ("PyTorch, elastic", partial(ringrun, ELASTIC, script)),
        "torch-restart": ("PyTorch, --max-restarts", partial(ringrun, restarts, script)),
        "torchrun": ("PyTorch, torchrun", torchrun),
    }


def main() -> None:
    known = contenders()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="deaths for each contender (5)")
    parser.add_argument("--only", action="append", choices=known, help="by default, all")
    arguments = parser.parse_args()
    # A job that is running would slow another's recovery, so the contenders cannot take turns.
    for key in arguments.only or known:
        name, start = known[key]
        with closing(Sandbox()) as sandbox, closing(NamespaceCluster(sandbox, HOSTS)) as cluster:
            sandbox.environment["OMP_NUM_THREADS"] = "1"
            measure = partial(recovery, start(cluster), cluster.nodes[-1], [0.0])
            median = compare("From SIGKILL to a collective", {name: measure}, arguments.rounds)[
                name
            ]
        if key.endswith("elastic"):
            verdict(f"{median:.1f} ms", "under 100 ms", median < 100)


if __name__ == "__main__":
    main()
