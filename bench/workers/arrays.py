"""One rank of the NumPy rows: LIBRARY COLLECTIVE BYTES... Rank 0 prints seconds by size."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.workers.turns import take_turns

library, collective, *sizes = sys.argv[1:]
Array = np.ndarray[Any, Any]

# Each returns the result, in place where the library can.
calls: dict[str, Callable[[Array], Array]]
if library == "ringrun":
    import ringrun

    ringrun.init()
    rank, size = ringrun.rank(), ringrun.size()
    calls = {
        "allreduce": lambda array: ringrun.allreduce_(array, op=ringrun.Sum),
        "broadcast": lambda array: ringrun.broadcast_(array, size - 1),
    }

    def maximum(value: float) -> float:
        return float(ringrun.allreduce(np.array(value), op=ringrun.Max))
else:
    from mpi4py import MPI  # type: ignore[import-not-found]

    world = MPI.COMM_WORLD
    rank, size = world.rank, world.size
    calls = {
        "allreduce": lambda array: world.Allreduce(MPI.IN_PLACE, array) or array,
        "broadcast": lambda array: world.Bcast(array, size - 1) or array,
    }

    def maximum(value: float) -> float:
        return float(world.allreduce(value, MPI.MAX))


def once(array: Array) -> float:
    call = calls[collective]
    array.fill(rank + 1)
    start = time.perf_counter()
    result = call(array)
    elapsed = time.perf_counter() - start
    expected = size * (size + 1) / 2 if collective == "allreduce" else size
    if not result.min() == result.max() == expected:
        raise RuntimeError("a result is wrong")
    return elapsed


contenders = {each: partial(once, np.empty(int(each) // 4, np.float32)) for each in sizes}
times = take_turns(dict(contenders), 1, maximum)
if rank == 0:
    print(json.dumps([times[each][0] for each in sizes]))
