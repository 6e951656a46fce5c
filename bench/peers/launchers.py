"""ringrun and its peers, each with the settings that start it fastest."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.testbed import BUILD, ROOT, Machine, program

ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    # Both MPIs would otherwise load hwloc's plugins, which look for displays and OpenCL devices.
    "HWLOC_PLUGINS_PATH": "/nonexistent",
}


@dataclass(frozen=True)
class Launcher:
    name: str
    command: str
    here: str  # Flags for a job on this host.
    compiler: str
    there: str = ""  # Flags for a job on {hosts}.

    def local(self, ranks: int, *command: object, flags: str = "") -> list[object]:
        return [*shlex.split(f"{self.command} {self.here} {flags} -np {ranks}"), *command]

    def remote(self, hosts: Sequence[str], *command: object, flags: str = "") -> list[object]:
        there = self.there.format(hosts=",".join(hosts))
        return [*shlex.split(f"{self.command} {there} {flags} -np {len(hosts)}"), *command]

    def build_one_allreduce(self, machine: Machine) -> Path:
        binary = machine.directory / f"one_allreduce.{self.name.replace(' ', '')}"
        machine.sh(f"{self.compiler} -O2 -o '{binary}'", cwd=ROOT)
        return binary


RINGRUN = Launcher(
    "ringrun",
    shlex.quote(str(program("ringrun"))),
    here="",
    there="-H {hosts}",
    compiler=f"cc bench/workers/one_allreduce.c -Iruntime/include -L'{BUILD}/lib' -lringrun "
    f"-Wl,-rpath,'{BUILD}/lib'",
)

# Naming the transports spares Open MPI a search for network hardware.
OPEN_MPI = Launcher(
    "Open MPI",
    "mpirun.openmpi --oversubscribe --bind-to none --mca pml ob1",
    here="--mca btl self,vader --mca oob_tcp_if_include lo",
    there="--mca btl self,tcp --mca btl_tcp_if_include eth0 --mca oob_tcp_if_include eth0 "
    "--mca plm_rsh_no_tree_spawn 1 -H {hosts} "
    "--mca orte_launch_agent 'env HWLOC_PLUGINS_PATH=/nonexistent orted'",
    compiler="mpicc.openmpi bench/peers/one_allreduce_mpi.c",
)

MPICH = Launcher(
    "MPICH",
    "mpirun.mpich",
    here="-launcher fork -iface lo -genv UCX_TLS self,sm",
    compiler="mpicc.mpich bench/peers/one_allreduce_mpi.c",
)

ALL = (RINGRUN, OPEN_MPI, MPICH)
