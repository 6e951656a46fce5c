"""Collectives beside Open MPI and MPICH, all in one timing loop.

Each MPI runs with several settings, and at each size the fastest counts. The contenders take
turns, because the placement of cores can change a time severalfold from one minute to the next.
"""

import json
import shlex
import signal
import statistics
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from bench.figures import Figure, Sweep
from bench.measure import Row, cluster_of, set_congestion_control
from bench.peers import libraries
from bench.peers.libraries import FLOOR, SHARED, SHARED_FLOOR, Contender, Work
from tests.testbed import Host, Machine

KIB, MIB = 1 << 10, 1 << 20
FINE = ((8, 512, 8), (4 * KIB, 64 * MIB, 4))
COARSE = ((8, 16 * MIB, 8),)
SHORT = ((16, 4 * MIB, 8),)
ODD = ((120, 5_000_000, 14),)
OUT, IN = "out_of_place", "in_place"
MPIS = ("Open MPI", "MPICH")
# A setting that is this many times slower than the best MPI at every size runs only once.
HOPELESS = 2


@dataclass(frozen=True)
class Case:
    work: Work
    target: float = 1
    mean_from: int = 0
    shared_target: float = 0  # If there is one, shared buffers run too.
    floor: bool = False
    rate: str = ""  # Of each host's link, as tc writes it.

    @property
    def title(self) -> str:
        work = self.work
        parts = [
            work.collective.capitalize(),
            f"{work.hosts} hosts of {work.slots}" if work.hosts > 1 else f"{work.slots} ranks",
            "in place" if work.placement == IN and work.collective == "allreduce" else "",
            work.dtype if work.dtype != "float32" else "",
            self.rate.replace("gbit", " Gbit/s"),
        ]
        return ", ".join(filter(None, parts))


def other(name: str, hosts: int, slots: int, sweeps: tuple[tuple[int, int, int], ...]) -> Work:
    return Work(name, hosts, slots, sweeps, IN if name == "broadcast" else OUT)


OTHERS = ("broadcast", "allgather", "reducescatter", "alltoall")
TCP = ((8, 512, 8), (4 * KIB, 16 * MIB, 4))
CASES = {
    "allreduce": Case(Work("allreduce", 1, 2, FINE, OUT), 2.5, 4 * KIB, 4, floor=True),
    "in-place": Case(Work("allreduce", 1, 2, FINE, IN), 2.5, 4 * KIB, 4, floor=True),
    "8-ranks": Case(Work("allreduce", 1, 8, SHORT, OUT), 2),
    "tcp": Case(Work("allreduce", 2, 1, TCP, OUT), 1.5, MIB, floor=True),
    "2x2": Case(Work("allreduce", 2, 2, SHORT, OUT), 2),
    "8-hosts": Case(Work("allreduce", 8, 1, ((8 * KIB, 2 * MIB, 16),), OUT)),
    "slow-link": Case(
        Work("allreduce", 2, 1, ((MIB, 16 * MIB, 4),), OUT), floor=True, rate="10gbit"
    ),
    **{
        name: Case(other(name, 1, 2, COARSE), 1.5, floor=name != "reducescatter") for name in OTHERS
    },
    **{
        f"{name}-tcp": Case(other(name, 2, 1, COARSE), floor=name == "broadcast") for name in OTHERS
    },
    # Types, sizes and layouts that no threshold was chosen on.
    "float64": Case(Work("allreduce", 1, 2, ODD, IN, "float64")),
    "int32": Case(Work("allreduce", 1, 5, ODD, OUT, "int32")),
    "3-hosts": Case(Work("allreduce", 3, 1, ODD, IN)),
    "3x2": Case(Work("allreduce", 3, 2, ODD, IN)),
    **{f"{name}-3": Case(other(name, 1, 3, ODD)) for name in OTHERS},
    "allgather-2x3": Case(other("allgather", 2, 3, ODD)),
}

# Microseconds in each round, by contender and size.
Times = dict[Contender, dict[int, list[float]]]


def contenders_of(case: Case) -> list[Contender]:
    work = case.work
    found = [libraries.ringrun(work), *libraries.open_mpi(work), *libraries.mpich(work)]
    if case.floor:
        found.append(libraries.floor(work))
    if case.shared_target:
        found += [libraries.ringrun(work, shared=True), libraries.floor(work, shared=True)]
    return found


def output_of(machine: Machine, command: str) -> str:
    job = machine.start(*shlex.split(command)).wait_for("]}", timeout=120)
    try:
        return job.wait(2).check().stdout
    except TimeoutError:
        # Over TCP, MPICH sometimes hangs in MPI_Finalize.
        output = job.so_far().stdout
        job.signal(signal.SIGTERM)
        job.wait()
        return output


def run_once(machine: Machine, contender: Contender, work: Work, times: Times) -> None:
    for command in contender.commands:
        output = output_of(machine, command)
        for result in json.loads(output[output.index("{") :])["results"]:
            figures = result[work.placement]
            if figures["wrong"]:
                raise RuntimeError(f"wrong results at {result['bytes']} bytes from: {command}")
            # Each program rounds a size to whole elements for each rank.
            size = min(work.sizes, key=lambda each: abs(each - result["bytes"]))
            times[contender][size].append(figures["time_us"])


def fastest(times: Times, size: int, *names: str, tuned: bool = True) -> float:
    """Each time is set against ringrun's in the same round, so that a slow minute cancels out."""
    [ours] = (own[size] for each, own in times.items() if each.library == "ringrun")
    return statistics.median(ours) * min(
        statistics.median(time / base for time, base in zip(own[size], ours, strict=False))
        for each, own in times.items()
        if each.library in names and (tuned or not each.tuned)
    )


def is_hopeless(contender: Contender, times: Times) -> bool:
    return contender.library in MPIS and all(
        min(own) > HOPELESS * fastest(times, size, *MPIS) for size, own in times[contender].items()
    )


def measure(case: Case, here: Machine, rounds: int) -> Times:
    times: Times = defaultdict(lambda: defaultdict(list))
    contenders = contenders_of(case)
    with ExitStack() as stack:
        machine = here
        nodes: list[Host] = []
        if case.work.hosts > 1:
            cluster = stack.enter_context(cluster_of(here, case.work.hosts))
            machine, nodes = cluster.head, cluster.nodes
        for node in nodes if case.rate else ():
            node.sh(f"tc qdisc add dev eth0 root tbf rate {case.rate} burst 256k latency 5ms")
        for _ in range(rounds):
            for contender in contenders:
                set_congestion_control(nodes, contender.tuned or contender.library == FLOOR)
                run_once(machine, contender, case.work, times)
            contenders = [each for each in contenders if not is_hopeless(each, times)]
    return times


def sweep(case: Case, here: Machine, rounds: int) -> Iterator[Figure]:
    # Two ranks are quick to measure, and depend most on where their cores lie.
    is_pair = case.work.ranks == 2
    times = measure(case, here, rounds + 2 if is_pair else (rounds + 1) // 2)
    sizes = case.work.sizes

    def curve(*names: str, tuned: bool = True) -> list[float]:
        return [fastest(times, size, *names, tuned=tuned) for size in sizes]

    beside_mpi = partial(
        Sweep,
        interface="C",
        sizes=sizes,
        best_peer=curve(*MPIS),
        best_untuned_peer=curve(*MPIS, tuned=False),
        mean_from=case.mean_from,
    )
    floor = curve(FLOOR) if case.floor else None
    yield beside_mpi(case.title, ours=curve("ringrun"), target=case.target, floor=floor)
    if target := case.shared_target:
        title = f"{case.title}, shared buffers"
        yield beside_mpi(title, ours=curve(SHARED), target=target, floor=curve(SHARED_FLOOR))


ROWS: dict[str, Row] = {name: partial(sweep, case) for name, case in CASES.items()}
