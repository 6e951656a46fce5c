"""Runs jobs on test hosts, strikes each with the faults that its seed draws, and judges it."""

import argparse
import json
import os
import sys
from pathlib import Path

from tests.testbed import namespaces_available

from .report import indictment, summary
from .running import run_all
from .scenario import draw


def seed_range(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/campaign", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=seed_range, help="such as 7 or 1-1000")
    parser.add_argument("--clusters", type=int, default=12, help="how many jobs run at once")
    parser.add_argument(
        "--records",
        type=Path,
        default=Path(os.devnull),
        metavar="FILE",
        help="add a line of JSON for each job, and sum up all that the file then holds",
    )
    arguments = parser.parse_args()
    if not namespaces_available():
        parser.error("test hosts need root, to make namespaces")

    seeds = [seed for each in arguments.seeds for seed in each]
    with arguments.records.open("a+") as file:
        file.seek(0)
        records = {record["seed"]: record for record in map(json.loads, file)}
        if not seeds and not records:
            parser.error("name some seeds")
        for record in run_all(map(draw, seeds), arguments.clusters):
            records[record["seed"]] = record
            print(json.dumps(record), file=file, flush=True)
            if record["charges"]:
                print(indictment(record), flush=True)
    print(summary([*records.values()]))
    return int(any(record["charges"] for record in records.values()))


if __name__ == "__main__":
    sys.exit(main())
