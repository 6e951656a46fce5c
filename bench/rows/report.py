"""ringrun-report beside Python's json, on a timeline that it first records."""

import json
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.figures import Figure, Race
from bench.measure import TIME_LIMIT, Row, compare
from tests.testbed import Machine, program

MEGABYTES = 100

# The peers only add up the operations' times, and print that as ringrun-report does.
SUM = """
import json, sys
file = open(sys.argv[1])
total = sum(event["dur"] for event in {} if event.get("cat") == "op")
print(json.dumps({{"parts_us": {{"all": total}}}}))
"""
PEERS = {
    "`json.load`": SUM.format("json.load(file)"),
    "`json.loads` by line": SUM.format(
        '(json.loads(line.strip(",\\n")) for line in file if len(line) > 2)'
    ),
}


def record(machine: Machine, megabytes: int) -> Path:
    trace = machine.directory / f"trace{megabytes}.json"

    def size_after(steps: int) -> int:
        worker = (program("training_worker"), "late", 0, 0, steps)
        flags = f"-np 4 --timeline-filename {trace} --timeline-max-mb 0"
        machine.ringrun(flags, *worker, timeout=TIME_LIMIT).check()
        return trace.stat().st_size

    trial = 500
    size_after(trial * megabytes * 10**6 // size_after(trial))
    return trace


def report_on(trace: Path) -> list[object]:
    return [program("ringrun-report"), trace, "--json", "--html", trace.with_name("page.html")]


def read(here: Machine, rounds: int) -> Iterator[Figure]:
    trace = record(here, MEGABYTES)
    commands: dict[str, list[object]] = {
        "ringrun": report_on(trace),
        **{name: [sys.executable, "-c", code, trace] for name, code in PEERS.items()},
    }
    totals: set[float] = set()

    def seconds(name: str) -> float:
        start = time.perf_counter()
        answer = here.run(*commands[name], timeout=TIME_LIMIT).check().stdout
        elapsed = time.perf_counter() - start
        totals.add(sum(json.loads(answer)["parts_us"].values()))
        return elapsed

    times = compare({name: partial(seconds, name) for name in commands}, 1 + rounds // 2)
    if len(totals) != 1:
        raise RuntimeError(f"the contenders' totals differ: {totals}")
    work = f"`ringrun-report` on a timeline of {MEGABYTES} MB"
    yield Race(work, "shell", "s", times.pop("ringrun"), times, 2)


ROWS: dict[str, Row] = {"read": read}
