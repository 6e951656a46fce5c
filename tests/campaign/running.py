"""Runs many trials side by side, since each mostly waits for a timeout."""

import dataclasses
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from .judge import judge
from .scenario import Scenario
from .trial import run_trial

Record = dict[str, Any]


def _record(scenario: Scenario) -> Record:
    outcome = run_trial(scenario)
    return {
        "seed": scenario.seed,
        "kind": scenario.kind,
        "hits": [dataclasses.asdict(hit.fault) for hit in outcome.hits if not hit.is_late],
        "status": outcome.status,
        "seconds": round(outcome.seconds, 2),
        "charges": judge(outcome),
        "scenario": repr(scenario),
        "messages": outcome.messages,
    }


def run_all(scenarios: Iterable[Scenario], clusters: int) -> Iterator[Record]:
    """A record of each, in their order."""
    with ProcessPoolExecutor(clusters) as pool:
        yield from pool.map(_record, scenarios)
