"""ringrun-report on files as people save them, on other files, and at its limits."""

import gzip
import json
import random
import subprocess

import pytest

from tests.e2e.test_runtime import SANITIZED
from tests.e2e.timelines import HEADER, Timeline, as_text, meta, report, run_report
from tests.testbed import program


def sample():
    timeline = Timeline("ab")
    for step in range(3):
        timeline.allreduce('é"😀', [step * 1000.125, step * 1000 + 400])
    timeline.send(0, 1, 1000)
    return timeline.events


EVENTS = sample()
TEXT = as_text(EVENTS)
OPERATION = EVENTS[3]
FIRST_SPAN = TEXT.index('{"ph": "X"')

SAME = {
    "byte order mark": TEXT.encode("utf-8-sig"),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "gzip": gzip.compress(TEXT.encode()),
    "reformatted": json.dumps(EVENTS, indent="\t", sort_keys=True, ensure_ascii=False).encode(),
    "in an object": json.dumps({"a": {"b": [1]}, "traceEvents": EVENTS, "z": 1}).encode(),
    "last comma": TEXT.replace("\n]", ",\n]").encode(),
    "unknown fields": [
        {"x": {"name": 1, "args": {}}, **event, "y": [{"ts": [None]}, True]} for event in EVENTS
    ],
    "unknown events": [*EVENTS, {"ph": "C"}, {**OPERATION, "cat": "later"}],
}


@pytest.mark.parametrize("form", SAME)
def test_other_forms_of_a_timeline_give_the_same_report(local, form):
    assert report(local, SAME[form]) == report(local, EVENTS)


def from_stdin(data):
    command = [program("ringrun-report"), "-", "--json"]
    return subprocess.run(command, input=data, capture_output=True, timeout=60)


def test_a_timeline_may_stop_at_any_byte():
    end = TEXT.index("\n", FIRST_SPAN) - 1
    for size in range(FIRST_SPAN - 3, end + 4):
        summary = json.loads(from_stdin(TEXT[:size].encode()).stdout)
        assert (summary["operations"], summary["complete"]) == (int(size >= end), False)
    assert json.loads(from_stdin(gzip.compress(TEXT.encode())[:-30]).stdout)["operations"] > 0


def horovod(*events):
    return [meta(0, "process_name", start_time_since_epoch_in_micros=1), *events]


def begin(name, pid=1):
    return {"ph": "B", "name": name, "ts": 1, "pid": pid}


def many(count, event):
    """Quicker than a list of events, where `event` has "@" for the number of each."""
    template = json.dumps(event).replace("%", "%%").replace('"@"', "%d").replace("@", "%d")
    lines = (template % ((k,) * template.count("%d")) for k in range(count))
    return ",".join(lines)


def after_head(text):
    return f"{as_text(EVENTS[:3])[:-2]},{text}]".encode()


NAMED = {**OPERATION, "args": {"name": "w@"}}
REFUSED = {
    "is empty": lambda: b" \n",
    "has no events": lambda: b"[]",
    "It starts: rank,time\\x0a0,1": lambda: b"rank,time\n0,1",
    "It starts: PK\\x03\\x04\\xff": lambda: b"PK\3\4\xff",
    "UTF-16": lambda: TEXT.encode("utf-16"),
    'without the array "traceEvents"': lambda: b'{"version": 1, "ranks": []}',
    "event 1, at byte 1: it is no JSON object": lambda: b"[1, 2]",
    "not how a timeline of ringrun's or Horovod's starts": lambda: [begin("aten::mm")],
    "version 2": lambda: [meta(0, "ringrun_timeline", version=2)],
    "more follows": lambda: 2 * TEXT.encode(),
    "gzip data is damaged": lambda: gzip.compress(TEXT.encode())[:-8] + bytes(8),
    f"event 4, at byte {FIRST_SPAN}: it is not JSON": lambda: TEXT.replace('"X"', "X").encode(),
    "put a \\ before it": lambda: b'[{"name": "process_name", "args": {"name": "a"b"}}]',
    '"dur" must be a number from 0': lambda: [*EVENTS[:3], {**OPERATION, "dur": -1}],
    '"ts" must be a number': lambda: [*EVENTS[:3], {**OPERATION, "ts": "5"}],
    "process_name event": lambda: [HEADER, OPERATION],
    "process_set event": lambda: [HEADER, EVENTS[2], OPERATION],
    "keep the events in their order": lambda: [*EVENTS[:3], EVENTS[4], OPERATION],
    "32 levels of nesting": lambda: b'[{"a":' + b"[" * 100_000,
    "4,194,304 bytes in one event": lambda: b'[{"name":"' + b"x" * 20_000_000,
    "250,000 tensor names": lambda: after_head(many(250_001, NAMED)),
    "bytes of distinct names": lambda: after_head(
        many(34, {**NAMED, "args": {"name": "@" + "x" * 10**6}})
    ),
    "1,000 names of phases": lambda: horovod(*(begin(f"S{k}", k) for k in range(1001))),
    "32 spans within each other": lambda: horovod(*[begin("QUEUE")] * 33),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(local, message):
    result = run_report(local, REFUSED[message]()).check(1)
    assert result.stderr.startswith("ringrun-report: trace.json: ")
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["absent.json"], 1, "absent.json: No such file"),
        (["."], 1, "Is a directory"),
        (["trace.json", "--html", "absent/page.html"], 1, "cannot write 'absent/page.html'"),
        (["trace.json", "--html", "./trace.json"], 2, "would overwrite the timeline"),
        (["trace.json", "--estimate"], 2, "excludes"),
        ([], 2, "Name a timeline"),
    ],
)
def test_a_wrong_command_line_is_refused(local, words, status, message):
    trace = local.write("trace.json", TEXT)
    assert message in local.run(program("ringrun-report"), *words).check(status).stderr
    assert trace.read_text() == TEXT


def test_damaged_events_give_a_report_or_an_error(local):
    chance = random.Random(1)
    end = {"ph": "E", "ts": 9, "pid": 1, "args": {"dtype": "int8", "shape": "[2, 3]"}}
    marks = [{"ph": "X", "name": str(rank), "ts": rank, "pid": 1, "dur": 0} for rank in (0, 1)]
    spans = [begin("NEGOTIATE_ADASUM"), *marks, end, begin("ADASUM"), begin("MPI_X"), end, end]
    odd = [None, 0, -1, 0.5, 1e-300, 2**53, 1e300, "", "E", "op", "[9999999999999999]", [], {}]
    statuses = set()
    for original in [EVENTS, horovod(*spans * 3)] * 75:
        events = json.loads(json.dumps(original))
        for _ in range(2):
            event = chance.choice(events[1:])
            fields = chance.choice([event, event.get("args") or event])
            if isinstance(fields, dict):
                fields[chance.choice(list(fields))] = chance.choice(odd)
        if chance.random() < 0.5:
            del events[chance.randrange(1, len(events))]
        page = local.directory / "page.html"
        command = [program("ringrun-report"), "-", "--json", "--html", page]
        result = subprocess.run(command, input=json.dumps(events).encode(), capture_output=True)
        statuses.add(result.returncode)
        if result.returncode == 0:
            assert json.loads(result.stdout)["version"] == 1
            assert "nan," not in page.read_text()
        else:
            assert result.stderr.startswith(b"ringrun-report: standard input: "), events
    assert statuses == {0, 1}


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has memory of its own")
@pytest.mark.parametrize("silent_rank", [False, True])
def test_a_long_timeline_fits_in_a_little_memory(local, silent_rank):
    """With a silent rank, no operation's records are ever complete."""
    head = Timeline("ab" if silent_rank else "a").events[:-1]
    count = 1_000_000
    operation = json.dumps({**OPERATION, "args": {"name": "w", "set": 0, "id": "@"}})
    script = f"""
        ulimit -v {100_000 if silent_rank else 30_000}
        {{ echo '{as_text(head)[:-2]},'; seq -f '{operation.replace('"@"', "%.0f")},' {count}; }} |
            {program("ringrun-report")} - --json"""
    assert json.loads(local.sh(script))["operations"] == count
