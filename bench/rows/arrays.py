"""The Python package on NumPy arrays, beside mpi4py on Open MPI."""

import json
import shlex
from collections.abc import Iterator
from functools import partial
from statistics import median

from bench.figures import Figure, Reading, Sweep
from bench.measure import PYTHON_WORKER, TIME_LIMIT, Row, compare
from bench.peers.libraries import KEEP_BUFFERS, LARGE_FRAGMENTS, TWO_COPIES
from tests.testbed import Machine, program
from tests.testbed.environments import python_in

SIZES = [8, 400, 20_000, 1_000_000, 50_000_000]
MPIRUN = "mpirun.openmpi -np 2 --bind-to core --mca pml ob1 --mca btl self,vader"
TUNED = (
    f"{MPIRUN} {TWO_COPIES} {KEEP_BUFFERS}",
    f"{MPIRUN} {TWO_COPIES} {LARGE_FRAGMENTS} {KEEP_BUFFERS}",
)


def sweep(collective: str, here: Machine, rounds: int) -> Iterator[Figure]:
    def run(launcher: str) -> list[float]:
        library = "mpi4py" if launcher.startswith("mpirun") else "ringrun"
        worker = python_in("mpi4py"), "-m", "bench.workers.arrays", library, collective, *SIZES
        result = here.run(*shlex.split(launcher), *worker, env=PYTHON_WORKER, timeout=TIME_LIMIT)
        return [1e6 * seconds for seconds in json.loads(result.check().stdout)]

    launchers = shlex.join([str(program("ringrun")), "-np", "2", "--no-prefix"]), MPIRUN, *TUNED
    turns = [[run(each) for each in launchers] for _ in range(rounds)]
    ours, *peers = (
        [median(at_size) for at_size in zip(*own, strict=True)] for own in zip(*turns, strict=True)
    )
    best = [min(at_size) for at_size in zip(*peers, strict=True)]
    work = f"{collective.capitalize()} beside mpi4py, 2 ranks"
    yield Sweep(work, "NumPy", SIZES, ours, best, peers[0])


def importing(here: Machine, rounds: int) -> Iterator[Figure]:
    code = (
        "import numpy, time; t = time.perf_counter(); import ringrun; print(time.perf_counter()-t)"
    )

    def once() -> float:
        return float(here.run(python_in("numpy"), "-c", code, env=PYTHON_WORKER).check().stdout)

    seconds = compare({"import": once}, 2 * rounds)["import"]
    yield Reading("`import ringrun`, after NumPy", 1000 * seconds, "ms", 30)


ROWS: dict[str, Row] = {
    "allreduce": partial(sweep, "allreduce"),
    "broadcast": partial(sweep, "broadcast"),
    "import": importing,
}
