#!/usr/bin/env python3
"""Measures ringrun-report beside Python's json on a large timeline, which it first records."""

import argparse
import json
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench.measure import compare, peak_mib, verdict
from tests.testbed import Machine, Sandbox, program

# The peers only add up the operations' times, and print that as ringrun-report does.
SUM = """
import json, sys
file = open(sys.argv[1])
total = sum(event["dur"] for event in {} if event.get("cat") == "op")
print(json.dumps({{"parts_us": {{"all": total}}}}))
"""
PEERS = {
    "Python, json.load": SUM.format("json.load(file)"),
    "Python, a line at a time": SUM.format(
        '(json.loads(line.strip(",\\n")) for line in file if len(line) > 2)'
    ),
}


def record(machine: Machine, steps: int) -> Path:
    trace = machine.directory / "trace.json"
    worker = (program("training_worker"), "late", 0, 0, steps)
    flags = f"-np 4 --timeline-filename {trace} --timeline-max-mb 0"
    machine.ringrun(flags, *worker, timeout=600).check()
    return trace


def measure(machine: Machine, megabytes: int, rounds: int) -> None:
    trial = 500
    trace = record(machine, trial * megabytes * 10**6 // record(machine, trial).stat().st_size)
    commands: dict[str, list[object]] = {
        "ringrun-report": [program("ringrun-report"), trace, "--json", "--html", "page.html"],
        **{name: [sys.executable, "-c", code, trace] for name, code in PEERS.items()},
    }
    peaks: dict[str, float] = {}
    totals: set[float] = set()

    def seconds(name: str) -> float:
        start = time.perf_counter()
        job = machine.start(*commands[name])
        peaks[name] = peak_mib(job)
        elapsed = time.perf_counter() - start
        totals.add(sum(json.loads(job.so_far().stdout)["parts_us"].values()))
        return elapsed

    title = f"A timeline of {trace.stat().st_size / 1e6:.0f} MB"
    times = compare(title, {name: partial(seconds, name) for name in commands}, rounds, "s")
    if len(totals) != 1:
        raise RuntimeError(f"the contenders' totals differ: {totals}")
    ratio = min(times[name] for name in PEERS) / times["ringrun-report"]
    verdict(f"{ratio:.1f}x the faster peer", "2x", ratio >= 2)
    print("\nPeak resident memory")
    for name, peak in peaks.items():
        print(f"  {name:34}{peak:9.1f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="turns for each contender (3)")
    parser.add_argument("--megabytes", type=int, default=1000, help="the timeline's size (1000)")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.megabytes < 1:
        parser.error("--rounds and --megabytes must be at least 1")
    with closing(Sandbox()) as sandbox:
        measure(Machine(sandbox), arguments.megabytes, arguments.rounds)


if __name__ == "__main__":
    main()
