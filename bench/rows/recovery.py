"""The time from a worker's death to the next collective, on four test hosts."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from bench.figures import Figure, Race, Reading
from bench.measure import PYTHON_WORKER, Row, cluster_of, compare
from tests.testbed import ROOT, Host, Job, Machine, NamespaceCluster, program, wait_until
from tests.testbed.environments import python_in

WORK = "From a death to the next collective"
HOSTS = 4
SCRIPT = ROOT / "bench/workers/recovery.py"
RESTARTS = 100
ELASTIC = f"--min-np {HOSTS - 1}"
RESTARTING = f"--max-restarts {RESTARTS} --restart-delay 0"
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

    wait_until(is_complete, lambda: f"no recovery: {jobs[0].so_far()}", 60)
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
    return [cluster.head.launch(f"-H {cluster.host_list()} {flags}", *command, env=PYTHON_WORKER)]


def torchrun(cluster: NamespaceCluster) -> list[Job]:
    flags = (
        f"--nnodes={HOSTS} --nproc-per-node=1 --max-restarts={RESTARTS} --monitor-interval=0.01 "
        "--rdzv-backend=c10d --rdzv-endpoint=node1:29400 --rdzv-id=bench"
    )
    command = (python_in("torch"), "-m", "torch.distributed.run", *flags.split(), SCRIPT)
    # Each attempt gets a store of its own, as under ringrun.
    variables = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": 1, "GLOO_SOCKET_IFNAME": "eth0"}
    variables["OMP_NUM_THREADS"] = 1
    return [node.start(*command, env=variables) for node in cluster.nodes]


def median_recovery(cluster: NamespaceCluster, start: Start, rounds: int) -> float:
    """A job that is running would slow another's recovery, so the contenders cannot take turns."""
    measure = partial(recovery, start(cluster), cluster.nodes[-1], [0.0])
    median = compare({"job": measure}, rounds)["job"]
    cluster.head.sandbox.end_jobs()
    return median


def native(here: Machine, rounds: int) -> Iterator[Figure]:
    with cluster_of(here, HOSTS) as cluster:
        for way, flags in ("elastic", ELASTIC), ("restarted", RESTARTING):
            start = partial(ringrun, flags, [program("elastic_worker")])
            median = median_recovery(cluster, start, rounds)
            yield Reading(f"{WORK}: C++, {way}", median, "ms", 100)


def pytorch(here: Machine, rounds: int) -> Iterator[Figure]:
    script = python_in("torch"), SCRIPT
    with cluster_of(here, HOSTS) as cluster:
        elastic = median_recovery(cluster, partial(ringrun, ELASTIC, script), rounds)
        restarted = median_recovery(cluster, partial(ringrun, RESTARTING, script), rounds)
        peer = {"torchrun": median_recovery(cluster, torchrun, rounds)}
    yield Race(f"{WORK}, elastic", "PyTorch", "ms", elastic, peer)
    yield Race(f"{WORK}, restarted", "PyTorch", "ms", restarted, peer)
    yield Reading(f"{WORK}: PyTorch, elastic", elastic, "ms", 100)


ROWS: dict[str, Row] = {"native": native, "pytorch": pytorch}
