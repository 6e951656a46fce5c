"""Makes timelines with known contents, and reads timelines independently of ringrun-report."""

import json
import math
from collections import defaultdict

import pytest

from tests.testbed import program

HEADER = {"ph": "M", "pid": 0, "name": "ringrun_timeline", "args": {"version": 1}}
END = {"ph": "i", "pid": 0, "ts": 0, "cat": "note", "name": "END"}


class Timeline:
    """A ringrun timeline. Each rank's events stay together, as the worst case of the real order."""

    def __init__(self, hosts):
        self.head = [HEADER]
        self.head.append(meta(0, "process_set", set=0, ranks=list(range(len(hosts)))))
        self.ranks = [
            [meta(rank + 1, "process_name", name="", rank=rank, host=host, attempt=0)]
            for rank, host in enumerate(hosts)
        ]
        self.operations = 0

    def span(self, rank, cat, name, ts, dur, /, **args):
        event = {"ph": "X", "pid": rank + 1, "tid": 10, "ts": ts, "dur": dur, "cat": cat}
        self.ranks[rank].append({**event, "name": name, "args": args})

    def allreduce(self, name, arrivals, transfer=100, size=4096, **message):
        """Adds an operation, which a rank lacks if its arrival is None. Returns its end."""
        met = max(time for time in arrivals if time is not None)
        args = {"bytes": size, "set": 0, "id": self.operations} | ({"name": name} if name else {})
        self.operations += 1
        message = {"bytes": size} | message
        for rank, start in enumerate(arrivals):
            if start is not None:
                self.span(rank, "op", "ALLREDUCE", start, met + transfer - start, **args)
                self.span(rank, "wait", "NEGOTIATE_ALLREDUCE", start, met - start)
                self.span(rank, "transfer", "TCP_ALLREDUCE", met, transfer, **message)
        return met + transfer

    def instant(self, rank, cat, name, **args):
        event = {"ph": "i", "pid": rank + 1, "ts": 0, "cat": cat, "name": name, "args": args}
        self.ranks[rank].append(event)

    def send(self, rank, to, payload, via="tcp"):
        sent = [{"to": to, "via": via, "payload": payload, "protocol": 32}]
        self.instant(rank, "traffic", "TRAFFIC", sent=sent)

    @property
    def events(self):
        return [*self.head, *(event for rank in self.ranks for event in rank), END]


def meta(pid, kind, /, **args):
    return {"ph": "M", "pid": pid, "name": kind, "args": args}


def as_text(events):
    return "[\n" + ",\n".join(map(json.dumps, events)) + "\n]\n"


def run_report(machine, trace, *flags):
    """`trace` is a path, a file's bytes, or its events."""
    if isinstance(trace, list):
        trace = as_text(trace).encode()
    if isinstance(trace, bytes):
        (machine.directory / "trace.json").write_bytes(trace)
        trace = "trace.json"
    return machine.run(program("ringrun-report"), trace, *flags)


def report(machine, trace, *flags):
    return json.loads(run_report(machine, trace, "--json", *flags).check().stdout)


def spans_of(events):
    """The spans that end, by the rules of the trace event format: (first event, duration)."""
    stacks = defaultdict(list)
    for event in events:
        stack = stacks[event.get("pid"), event.get("tid")]
        if event["ph"] == "X":
            yield event, event["dur"]
        elif event["ph"] == "B":
            stack.append(event)
        elif event["ph"] == "E" and stack:
            first = stack.pop()
            yield first, event["ts"] - first["ts"]


def durations_by(key, events):
    """Leaves out the spans for which `key` gives None."""
    groups = defaultdict(list)
    for event, duration in spans_of(events):
        groups[key(event)].append(duration)
    groups.pop(None, None)
    return groups


def check_times(rows, expected):
    """Both are keyed alike. Totals must be exact, and percentiles within 1/128."""
    assert rows.keys() == expected.keys()
    for key, row in rows.items():
        times = sorted(expected[key])
        assert (row["count"], row["total_us"], row["max_us"]) == (len(times), sum(times), times[-1])
        for percent in (50, 90, 99):
            true = times[math.ceil(len(times) * percent / 100) - 1]
            assert row[f"p{percent}_us"] == pytest.approx(true, rel=1 / 128), (key, percent)


def check_phases(summary, events):
    def name_of(span):
        return None if span["name"].isdigit() or span["name"] == "STEP" else span["name"]

    check_times({row["name"]: row for row in summary["phases"]}, durations_by(name_of, events))


def check_ringrun_totals(summary, events):
    def of(cat, key):
        return durations_by(lambda span: key(span) if span["cat"] == cat else None, events)

    check_phases(summary, events)
    tensors = {(row["name"], row["operation"]): row for row in summary["tensors"]}
    check_times(tensors, of("op", lambda span: (span["args"].get("name"), span["name"])))
    ranks = {row["rank"] + 1: row for row in summary["ranks"]}
    check_times(ranks, of("op", lambda span: span["pid"]))
    for part in ("wait", "queue", "copy", "transfer"):
        times = of(part, lambda span: span["pid"])
        assert all(row["parts_us"][part] == sum(times[pid]) for pid, row in ranks.items())
        assert summary["parts_us"][part] == sum(map(sum, times.values()))
    assert summary["parts_us"]["other"] == 0
