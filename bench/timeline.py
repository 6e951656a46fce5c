#!/usr/bin/env python3
"""Measures what a timeline costs, and holds its spans against a timer around each call."""

import argparse
import json
import statistics
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench.measure import verdict
from tests.testbed import Machine, Sandbox, program
from tests.testbed.environments import WITH_PACKAGE, python_in

TIME_LIMIT = 600


def measure_operations(machine: Machine) -> None:
    command = program("timeline_bench"), "t.json"
    lines = machine.ringrun("-np 2", *command, timeout=TIME_LIMIT).check().by_rank()
    print("Microseconds with the timeline off and on (medians)")
    for title, off, on in (line.split("\t")[1:] for line in lines[0] if line.startswith("cost")):
        print(f"  {title:34}{float(off):9.2f}{float(on):9.2f}")

    events = json.loads((machine.directory / "t.json").read_text())
    errors = defaultdict(list)
    for rank, own in lines.items():
        timers = [line.split("\t")[1:] for line in own if line.startswith("timer")]
        spans = [
            each["dur"] for each in events if (each.get("cat"), each["pid"]) == ("op", rank + 1)
        ]
        for (way, timer), span in zip(timers, spans, strict=True):
            if float(timer) >= 1000:
                errors[way].append(abs(span / float(timer) - 1))
    print("\nSpans against a timer, for calls of 1 ms or more")
    for way, each in errors.items():
        within = sum(error <= 0.02 for error in each)
        figure = f"{way}: median {statistics.median(each):.2%}, worst {max(each):.2%}"
        verdict(f"{figure}, {within} of {len(each)} within 2%", "2%", within == len(each))


def measure_training(machine: Machine, turns: int) -> None:
    command = python_in("torch"), Path(__file__).with_name("timeline_training.py"), "t.json", turns
    result = machine.ringrun("-np 2", *command, env=WITH_PACKAGE, timeout=TIME_LIMIT).check()
    print(f"\nA training step with the timeline on, against the turn beside it ({turns} pairs)")
    for name, pairs in map(json.loads, result.by_rank()[0]):
        costs = sorted(on / off - 1 for off, on in pairs)
        cost = statistics.median(costs)
        # The order statistics that enclose the true median with 95% confidence.
        low = max(0, int(turns / 2 - turns**0.5))
        step = statistics.median(off for off, _ in pairs)
        interval = f"{costs[low]:+.2%} to {costs[-1 - low]:+.2%}"
        verdict(f"{name}, {step:.1f} ms: {cost:+.2%} ({interval})", "under 1%", cost < 0.01)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=150, help="of training (default: 150)")
    turns = parser.parse_args().turns
    with closing(Sandbox()) as sandbox:
        measure_operations(Machine(sandbox))
        if turns > 0:
            measure_training(Machine(sandbox), turns)


if __name__ == "__main__":
    main()
