"""How ringrun, the MPIs and the floors run a collective, each MPI with its best settings."""

import os
import shlex
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from bench.measure import KEEP_PAGES
from tests.testbed import BUILD, ROOT, program
from tests.testbed.machine import tool

LOOP_SOURCES = ("cmd/bench/pattern.cpp", "cmd/bench/timing.cpp")
LOOP_HEADERS = ("cmd/bench/pattern.hpp", "cmd/bench/timing.hpp", "bench/peers/peer.hpp")
FLOOR, SHARED, SHARED_FLOOR = "floor", "ringrun, shared", "floor, shared"

# Lets malloc keep the MPIs' temporary buffers, which they would otherwise fault in on every call.
KEEP_BUFFERS = "env " + " ".join(map("=".join, KEEP_PAGES.items()))

# The parameters that made any size faster.
TWO_COPIES = "--mca btl_vader_single_copy_mechanism none"
LARGE_FRAGMENTS = " ".join(
    f"--mca btl_{transport}_{limit} 131072"
    for transport in ("vader", "tcp")
    for limit in ("eager_limit", "rndv_eager_limit", "max_send_size")
)
PIPELINED = (
    "--mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_allreduce_algorithm 5 "
    "--mca coll_tuned_allreduce_algorithm_segmentsize 262144 "
    "--mca coll_tuned_reduce_scatter_block_algorithm 3"
)
# UCX would find that the test hosts share a kernel, and bypass the network.
MPICH_OVER_TCP = "-iface eth0 -genv UCX_TLS self,tcp -genv UCX_NET_DEVICES eth0"
MPICH_DOUBLING = (
    "-genv MPIR_CVAR_DEVICE_COLLECTIVES none "
    "-genv MPIR_CVAR_ALLREDUCE_INTRA_ALGORITHM recursive_doubling"
)


@dataclass(frozen=True)
class Work:
    collective: str
    hosts: int
    slots: int
    sweeps: tuple[tuple[int, int, int], ...]  # First size, last size and step factor.
    placement: str  # As ringrun-bench's JSON names it.
    dtype: str = "float32"

    @property
    def ranks(self) -> int:
        return self.hosts * self.slots

    @property
    def crowded(self) -> bool:
        return self.ranks > len(os.sched_getaffinity(0))

    @property
    def host_list(self) -> str:
        return ",".join(f"node{number + 1}:{self.slots}" for number in range(self.hosts))

    @property
    def sizes(self) -> list[int]:
        return [
            first * factor**step
            for first, last, factor in self.sweeps
            for step in range(last.bit_length())
            if first * factor**step <= last
        ]

    @property
    def peer_arguments(self) -> str:
        return f"{self.collective} {self.placement} {self.dtype} {' '.join(map(str, self.sizes))}"


@dataclass(frozen=True)
class Contender:
    library: str
    commands: tuple[str, ...]  # Between them they print a result for every size.
    tuned: bool = False


def build_peer(compiler: str, source: str) -> str:
    binary = BUILD / "peers" / f"{Path(source).stem}.{compiler}"
    newest = max((ROOT / each).stat().st_mtime for each in (source, *LOOP_SOURCES, *LOOP_HEADERS))
    if not binary.exists() or binary.stat().st_mtime < newest:
        binary.parent.mkdir(exist_ok=True)
        options = ["-std=c++20", "-O2", "-DOMPI_SKIP_MPICXX", "-I.", "-Iruntime/include"]
        command = [tool(compiler), *options, source, *LOOP_SOURCES, "-o", str(binary)]
        subprocess.run(command, cwd=ROOT, check=True)
    return shlex.quote(str(binary))


def launch_with_ringrun(work: Work) -> str:
    hosts = f"-H {work.host_list}" if work.hosts > 1 else ""
    return f"{shlex.quote(str(program('ringrun')))} -np {work.ranks} {hosts}"


def ringrun(work: Work, shared: bool = False) -> Contender:
    bench = (
        f"{shlex.quote(str(program('ringrun-bench')))} --json -c {work.collective} -d {work.dtype}"
    )
    start = f"{launch_with_ringrun(work)} {bench} {'--shared' if shared else ''}"
    commands = (f"{start} -b {first} -e {last} -f {factor}" for first, last, factor in work.sweeps)
    return Contender(SHARED if shared else "ringrun", tuple(commands))


def floor(work: Work, shared: bool = False) -> Contender:
    """Only moves the bytes: between two cores, or between one rank on each of two hosts."""
    if work.hosts == 1:
        copy = build_peer("c++", "bench/peers/bare_copy.cpp")
        name, way = (SHARED_FLOOR, "direct") if shared else (FLOOR, "staged")
        return Contender(name, (f"{copy} {way} {work.peer_arguments}",))
    launch = launch_with_ringrun(replace(work, slots=1))
    exchange = build_peer("c++", "bench/peers/socket_exchange.cpp")
    return Contender(FLOOR, (f"{launch} {exchange} node1 {work.peer_arguments}",))


def mpi(name: str, suffix: str, flags: str, settings: list[str], work: Work) -> list[Contender]:
    # Test hosts share their cores, so ranks bound on each would land on the same ones.
    binding = "none" if work.crowded or work.hosts > 1 else "core"
    launch = f"mpirun.{suffix} -np {work.ranks} --bind-to {binding} {flags}"
    binary = build_peer(f"mpicxx.{suffix}", "bench/peers/mpi_collectives.cpp")
    run = f"{binary} {work.peer_arguments}"
    tuned = (Contender(name, (f"{launch} {each} {KEEP_BUFFERS} {run}",), True) for each in settings)
    return [Contender(name, (f"{launch} {run}",)), *tuned]


def open_mpi(work: Work) -> list[Contender]:
    flags = f"--oversubscribe --mca pml ob1 --mca mpi_yield_when_idle {int(work.crowded)}"
    if work.hosts == 1:
        flags += " --mca btl self,vader"
    else:
        flags += " --mca btl self,vader,tcp --mca btl_tcp_if_include eth0"
        flags += f" --mca oob_tcp_if_include eth0 -x HWLOC_PLUGINS_PATH -H {work.host_list}"
    fragments = f"{TWO_COPIES} {LARGE_FRAGMENTS}"
    settings = [TWO_COPIES, fragments]
    if work.collective in ("allreduce", "reducescatter"):
        settings.append(f"{fragments} {PIPELINED}")
    return mpi("Open MPI", "openmpi", flags, settings, work)


def mpich(work: Work) -> list[Contender]:
    if work.hosts == 1:
        flags, settings = "-launcher fork -iface lo", ["-genv UCX_TLS self,posix"]
    else:
        flags = f"-hosts {work.host_list} {MPICH_OVER_TCP}"
        settings = ["-genv UCX_TCP_TX_SEG_SIZE 64k -genv UCX_TCP_RX_SEG_SIZE 128k"]
    if work.collective == "allreduce":
        settings.append(MPICH_DOUBLING)
    # It never yields its core, so that crowded ranks take milliseconds whatever the settings.
    return mpi("MPICH", "mpich", flags, [] if work.crowded else settings, work)
