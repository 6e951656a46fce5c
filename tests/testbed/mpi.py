"""The MPI libraries that the tests use: Debian's, and conda-forge's newer ones."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from unittest import SkipTest

from .environments import python_in
from .machine import find_tool


@dataclass(frozen=True)
class Mpi:
    mpirun: Path
    compiler: tuple[str, ...]
    libraries: tuple[str, ...] = ()

    def build(self, source: Path, output: Path) -> Path:
        subprocess.run([*self.compiler, source, "-o", output, *self.libraries], check=True)
        return output


def find_mpi(name: str) -> Mpi:
    """`name` is "debian-" or "conda-", and then "mpich" or "openmpi". Skips if it is absent."""
    origin, family = name.split("-")
    if origin == "conda":
        prefix = python_in(family).parents[1].resolve()
        libraries = (f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi")
        # Its own mpicc wants conda's compiler.
        return Mpi(prefix / "bin" / "mpirun", ("gcc", f"-I{prefix}/include"), libraries)
    mpirun, compiler = find_tool(f"mpirun.{family}"), find_tool(f"mpicc.{family}")
    if not mpirun or not compiler:
        raise SkipTest(f"Debian's {family} is not installed")
    return Mpi(Path(mpirun), (compiler,))
