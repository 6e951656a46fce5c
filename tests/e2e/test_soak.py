"""A long mix of collectives leaves memory and descriptors flat, in every process of the job.

For the full length, and its figures: SOAK_COLLECTIVES=1000000 scripts/test -k soak -s
"""

import os
from collections import defaultdict
from pathlib import Path

import pytest
from workers import SANITIZED

from tests.testbed import program

COLLECTIVES = int(os.environ.get("SOAK_COLLECTIVES", "20000"))
STAGES = 8
# By how much the least of the last stages may pass the most of the first: buffers grow to the
# largest message that they have seen, and the launcher remembers each timeline's path.
SLACK = {"descriptors": 0, "threads": 0, "mappings": 8, "resident KiB": 2048, "heap KiB": 32}
# malloc counts the blocks in a thread's cache, which fills slowly, as in use.
EXACT_HEAP = "-x GLIBC_TUNABLES=glibc.malloc.tcache_count=0"

pytestmark = pytest.mark.skipif(SANITIZED, reason="a sanitizer holds on to freed memory")


def measure(process):
    folder = Path(f"/proc/{process.pid}")
    return {
        "descriptors": len(list((folder / "fd").iterdir())),
        "threads": int(process.status("Threads")),
        "mappings": (folder / "maps").read_text().count("\n"),
        "resident KiB": int(process.status("RssAnon")) + int(process.status("RssShmem")),
    }


def soak(job, directory, ranks, collectives):
    """Each (process, quantity) with its value after every stage."""
    series = defaultdict(list)
    for stage in range(1, STAGES + 1):
        job.wait_for(">:stage", ranks * stage, timeout=30 + collectives / 1000)
        for process in job.processes():
            if not process.name.startswith("ssh"):
                rank = process.variable("RINGRUN_RANK")
                who = f"rank {rank}" if rank else f"{process.name} {process.pid}"
                for quantity, value in measure(process).items():
                    series[who, quantity].append(value)
        (directory / f"go{stage}").touch()
    for rank, lines in job.wait().check().by_rank().items():
        sizes = [int(line.split()[1]) for line in lines if line.startswith("stage")]
        series[f"rank {rank}", "heap KiB"] = [size >> 10 for size in sizes]
    assert sum(quantity == "threads" for _, quantity in series) >= ranks + 3
    return series


def growing(series):
    return {
        (who, quantity): values
        for (who, quantity), values in series.items()
        if min(values[-2:]) > max(values[: STAGES // 2]) + SLACK[quantity]
    }


def test_nothing_grows(spread, local):
    job = spread(3, EXACT_HEAP, program("soak_worker"), STAGES, COLLECTIVES // STAGES)
    series = soak(job, local.directory, 3, COLLECTIVES)
    for (who, quantity), values in sorted(series.items()):
        print(f"{who:22}{quantity:14}", *(f"{value:7}" for value in values))
    assert growing(series) == {}


def test_the_check_finds_eight_lost_bytes_a_collective_and_a_descriptor_a_stage(local):
    job = local.launch(f"-np 2 {EXACT_HEAP}", program("soak_worker"), STAGES, 2500, "leak")
    found = growing(soak(job, local.directory, 2, STAGES * 2500))
    assert {("rank 1", "heap KiB"), ("rank 1", "descriptors")} <= found.keys()
