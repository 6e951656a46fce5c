"""Named operations beside one allreduce of their size, and a call through each interface."""

from collections.abc import Iterator
from statistics import median

from bench.figures import Figure, Reading
from bench.measure import TIME_LIMIT, Row
from tests.testbed import Machine, program

WAYS = {"one order": "in one order", "own order": "in each rank's own order", "group": "as a group"}


def time_engine(here: Machine, tensors: int) -> dict[str, float]:
    """Microseconds for all the tensors, and for 1,000 blocking calls."""
    result = here.ringrun("-np 2", program("engine_bench"), tensors, timeout=TIME_LIMIT).check()
    fields = (line.split("\t") for line in result.by_rank()[0])
    return {title: float(time) for time, title in fields}


def fusion(here: Machine, rounds: int) -> Iterator[Figure]:
    runs = [time_engine(here, 1000) for _ in range(2 * rounds)]
    for count, found in (1000, runs), (10_000, [time_engine(here, 10_000)]):
        for way, words in WAYS.items():
            work = f"{count:,} named tensors of 4 KiB {words}, over one allreduce of their size"
            yield Reading(work, median(run[way] / run["whole"] for run in found), "x", 2)
    for interface in "C", "C++", "C, named":
        time = median(run[interface] for run in runs) / 1000
        yield Reading(f"A blocking allreduce of 8 B on 2 ranks: {interface}", time, "µs")


ROWS: dict[str, Row] = {"fusion": fusion}
