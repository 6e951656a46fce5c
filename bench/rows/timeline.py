"""What a timeline costs, and how its spans compare with a timer around each call."""

import json
import statistics
from collections.abc import Iterator

from bench.figures import Figure, Reading
from bench.measure import PYTHON_WORKER, TIME_LIMIT, Row
from tests.testbed import Machine, program
from tests.testbed.environments import python_in


def operations(here: Machine, _rounds: int) -> Iterator[Figure]:
    command = program("timeline_bench"), "t.json"
    lines = here.ringrun("-np 2", *command, timeout=TIME_LIMIT).check().by_rank()
    for title, off, on in (line.split("\t")[1:] for line in lines[0] if line.startswith("cost")):
        yield Reading(f"Added by a timeline to {title}", float(on) - float(off), "µs")

    events = json.loads((here.directory / "t.json").read_text())
    errors = []
    for rank, own in lines.items():
        timers = [float(line.split("\t")[-1]) for line in own if line.startswith("timer")]
        spans = [
            each["dur"] for each in events if (each.get("cat"), each["pid"]) == ("op", rank + 1)
        ]
        pairs = zip(timers, spans, strict=True)
        errors += [100 * abs(span / timer - 1) for timer, span in pairs if timer >= 1000]
    work = f"A span against a timer, in {len(errors)} calls of 1 ms or more"
    yield Reading(f"{work}: median error", statistics.median(errors), "%", 2)
    yield Reading(f"{work}: worst error", max(errors), "%", 2)


def training(here: Machine, rounds: int) -> Iterator[Figure]:
    turns = 12 * rounds
    command = python_in("torch"), "-m", "bench.workers.timeline_steps", "t.json", turns
    result = here.ringrun("-np 2", *command, env=PYTHON_WORKER, timeout=TIME_LIMIT).check()
    for name, pairs in map(json.loads, result.by_rank()[0]):
        costs = sorted(100 * (on / off - 1) for off, on in pairs)
        # The order statistics that enclose the true median with 95% confidence.
        low = max(0, int(turns / 2 - turns**0.5))
        interval = f"95% interval {costs[low]:+.1f}% to {costs[-1 - low]:+.1f}%"
        work = f"Added by a timeline to a step of {name} ({interval})"
        yield Reading(work, statistics.median(costs), "%", 1)


ROWS: dict[str, Row] = {"operations": operations, "training": training}
