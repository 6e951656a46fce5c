#!/usr/bin/env python3
"""Times collectives beside Open MPI and MPICH, all in one timing loop. Rows on hosts need root.

Each MPI runs with several settings, and at each size the fastest counts. The contenders take
turns, because the placement of cores can change a time severalfold from one minute to the next.
"""

import argparse
import json
import shlex
import signal
import statistics
import sys
from collections import defaultdict
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench import libraries
from bench.launchers import ENVIRONMENT, PEER_PACKAGES
from bench.libraries import BARE_SOCKET, FLOORS, Contender, Work
from tests.testbed import Host, Machine, NamespaceCluster, Sandbox, namespaces_available

KIB, MIB = 1 << 10, 1 << 20
FINE = ((8, 512, 8), (4 * KIB, 64 * MIB, 4))
COARSE = ((8, 16 * MIB, 8),)
OUT, IN = "out_of_place", "in_place"
MPIS = ("Open MPI", "MPICH")
# A setting that is this many times slower than the best MPI at every size runs only once.
HOPELESS = 2
CONGESTION = Path("/proc/sys/net/ipv4/tcp_congestion_control")


@dataclass(frozen=True)
class Row:
    work: Work
    mean_from: int = 0  # A second geometric mean starts at this size.
    shared: bool = False
    floor: bool = False
    rate: str = ""  # Of each host's link, as tc writes it.


ROWS = {
    "allreduce": Row(Work("allreduce", 1, 2, FINE, OUT), 4 * KIB, shared=True, floor=True),
    "in-place": Row(Work("allreduce", 1, 2, FINE, IN), 4 * KIB, shared=True, floor=True),
    "crowded": Row(Work("allreduce", 1, 8, ((16, 4 * MIB, 8),), OUT)),
    "tcp": Row(
        Work("allreduce", 2, 1, ((8, 512, 8), (4 * KIB, 16 * MIB, 4)), OUT), MIB, floor=True
    ),
    "2x2": Row(Work("allreduce", 2, 2, ((16, 4 * MIB, 8),), OUT), floor=True),
    "8-hosts": Row(Work("allreduce", 8, 1, ((128 * KIB, 2 * MIB, 16),), OUT)),
    "slow-link": Row(
        Work("allreduce", 2, 1, ((MIB, 16 * MIB, 4),), OUT), floor=True, rate="10gbit"
    ),
    **{
        name + suffix: Row(
            Work(name, hosts, 2 // hosts, COARSE, IN if name == "broadcast" else OUT),
            floor=name == "broadcast" or (hosts == 1 and name != "reducescatter"),
        )
        for suffix, hosts in (("", 1), ("-tcp", 2))
        for name in ("broadcast", "allgather", "reducescatter", "alltoall")
    },
}

# Microseconds in each round, by contender and size.
Times = dict[Contender, dict[int, list[float]]]


def contenders_of(row: Row) -> list[Contender]:
    return [
        libraries.ringrun(row.work),
        *([libraries.ringrun(row.work, shared=True)] if row.shared else []),
        *libraries.open_mpi(row.work),
        *libraries.mpich(row.work),
        *([libraries.floor(row.work)] if row.floor else []),
    ]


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
                sys.exit(f"wrong results at {result['bytes']} bytes from: {command}")
            times[contender][result["bytes"]].append(figures["time_us"])


def fastest(times: Times, size: int, *names: str, tuned: bool = True) -> float:
    return min(
        statistics.median(own[size])
        for each, own in times.items()
        if each.library in names and (tuned or not each.tuned)
    )


def is_hopeless(contender: Contender, times: Times) -> bool:
    return contender.library in MPIS and all(
        min(own) > HOPELESS * fastest(times, size, *MPIS) for size, own in times[contender].items()
    )


def measure(row: Row, rounds: int) -> Times:
    times: Times = defaultdict(lambda: defaultdict(list))
    contenders = contenders_of(row)
    usual = CONGESTION.read_text().strip()
    with ExitStack() as stack:
        sandbox = stack.enter_context(closing(Sandbox()))
        sandbox.environment |= ENVIRONMENT
        machine = Machine(sandbox)
        nodes: list[Host] = []
        if row.work.hosts > 1:
            cluster = stack.enter_context(closing(NamespaceCluster(sandbox, row.work.hosts)))
            machine, nodes = cluster.head, cluster.nodes
        for node in nodes if row.rate else ():
            node.sh(f"tc qdisc add dev eth0 root tbf rate {row.rate} burst 256k latency 5ms")
        for _ in range(rounds):
            for contender in contenders:
                # ringrun avoids BBR by itself. The tuned peers and the floor get the same gain.
                helped = contender.tuned or contender.library == BARE_SOCKET
                for node in nodes:
                    node.sh(f"echo {'reno' if helped and usual == 'bbr' else usual} >{CONGESTION}")
                run_once(machine, contender, row.work, times)
            contenders = [each for each in contenders if not is_hopeless(each, times)]
    return times


def size_text(size: int) -> str:
    for unit, shift in (("MiB", 20), ("KiB", 10)):
        if size >> shift:
            return f"{size >> shift} {unit}"
    return f"{size} B"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_table(name: str, row: Row, times: Times) -> None:
    columns = list(dict.fromkeys(each.library for each in times))
    ours = [library for library in columns if library not in MPIS]
    titles = [
        "Floor's speed-up" if library in FLOORS else library.replace("ringrun", "Speed-up")
        for library in ours
    ] + ["Over their defaults"]
    print()
    print_row(f"{name}, µs", *columns, *titles)
    print_row("---", *["--:"] * (len(columns) + len(titles)))
    ratios = {}
    for size in row.work.sizes:
        ratios[size] = [
            *(fastest(times, size, *MPIS) / fastest(times, size, library) for library in ours),
            fastest(times, size, *MPIS, tuned=False) / fastest(times, size, ours[0]),
        ]
        own = (fastest(times, size, library) for library in columns)
        cells = (f"{time:.2f}" if time < 100 else f"{time:,.0f}" for time in own)
        print_row(size_text(size), *cells, *(f"{ratio:.2f}x" for ratio in ratios[size]))
    for first in sorted({0, row.mean_from}):
        counted = zip(*(each for size, each in ratios.items() if size >= first), strict=True)
        print_row(
            "Geometric mean" + (f" from {size_text(first)}" if first else ""),
            *[""] * len(columns),
            *(f"**{statistics.geometric_mean(column):.2f}x**" for column in counted),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="turns of each (default: 3)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    for name in arguments.rows or ROWS:
        if ROWS[name].work.hosts > 1 and not namespaces_available():
            print(f"\nSkipped {name}: test hosts need root")
        else:
            print_table(name, ROWS[name], measure(ROWS[name], arguments.rounds))


if __name__ == "__main__":
    try:
        main()
    except FileNotFoundError as error:
        sys.exit(f"{error}\nThe peers are the packages {PEER_PACKAGES}.")
