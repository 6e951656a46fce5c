"""Reads a timeline, and holds it to the format in docs/timeline.md."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

PHASES = {"wait", "queue", "copy", "transfer"}


@dataclass
class Operation:
    rank: int
    kind: str
    start: float
    duration: float
    args: dict
    phases: list = field(default_factory=list)

    @property
    def end(self):
        return self.start + self.duration

    @property
    def name(self):
        return self.args.get("name")

    @property
    def identity(self):
        return self.args["set"], self.args.get("id")

    def time_in(self, category):
        return sum(phase["dur"] for phase in self.phases if phase["cat"] == category)


def _refuse(constant):
    raise ValueError(f"{constant} is not JSON")


class Timeline:
    def __init__(self, path):
        self.events = json.loads(path.read_bytes().decode(), parse_constant=_refuse)
        assert self.events[0]["args"]["version"] == 1
        self.hosts, self.sets, self.operations, self._ranks = {}, {}, [], {}
        rows = defaultdict(list)
        for event in self.events:
            category, args = event.get("cat"), event.get("args")
            if event["name"] == "process_name":
                self._ranks[event["pid"]] = args["rank"]
                self.hosts[args["rank"]] = args["host"]
            elif event["name"] == "process_set":
                self.sets[args["set"]] = args["ranks"]
            elif category == "op":
                rank = self._ranks[event["pid"]]
                assert rank in self.sets[args["set"]]
                self.operations.append(
                    Operation(rank, event["name"], event["ts"], event["dur"], args)
                )
            elif category in PHASES:
                self.operations[-1].phases.append(event)
            if category in ("op", "step", "gpu"):
                rows[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))

        for spans in rows.values():
            assert all(first[1] <= second[0] for first, second in pairwise(sorted(spans)))
        for operation in self.operations:
            starts = [phase["ts"] for phase in operation.phases]
            ends = [phase["ts"] + phase["dur"] for phase in operation.phases]
            assert [*starts, operation.end] == [operation.start, *ends], operation

    def of_rank(self, rank):
        return [operation for operation in self.operations if operation.rank == rank]

    def names(self, rank):
        return [operation.name or operation.kind for operation in self.of_rank(rank)]

    def by_identity(self):
        groups = defaultdict(list)
        for operation in self.operations:
            groups[operation.identity].append(operation)
        return groups

    def others(self, category):
        """The events of a category, each with its `rank`."""
        found = [event for event in self.events if event.get("cat") == category]
        return [event | {"rank": self._ranks.get(event["pid"])} for event in found]

    @property
    def notes(self):
        return [(note["name"], note["rank"]) for note in self.others("note")]
