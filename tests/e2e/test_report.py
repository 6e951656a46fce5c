"""ringrun-report's figures and page, on timelines whose contents are known, and on real ones."""

import json
import random
import re
from html.parser import HTMLParser

import pytest

from tests.e2e.timelines import (
    Timeline,
    check_phases,
    check_ringrun_totals,
    check_times,
    meta,
    report,
    run_report,
    spans_of,
)
from tests.testbed import program
from tests.testbed.environments import python_in

MS = 1000
STEPS = 10


@pytest.mark.parametrize("seed", range(4))
def test_totals_are_exact_and_percentiles_within_their_error(local, seed):
    chance = random.Random(seed)
    timeline, now, steps = Timeline("aabc"[: 1 + seed]), 0, []

    def some_time():
        return round(10 ** chance.uniform(-1, 6) * 8) / 8

    for _ in range(500):
        arrivals = [now + some_time() for _ in timeline.ranks]
        end = timeline.allreduce(chance.choice([None, "w", "b"]), arrivals, some_time())
        timeline.span(0, "step", "STEP", now, end - now)
        steps.append(end - now)
        now = end
    summary = report(local, timeline.events)
    assert (summary["version"], summary["complete"], summary["notes"]) == (1, True, [])
    assert summary["duration_us"] == now
    check_ringrun_totals(summary, timeline.events)
    check_times({0: summary["steps"]}, {0: steps})


def training(hosts, delays, names, spacing=0, blocking=False):
    """Steps whose ranks start late by `delays`, or with `blocking` are that late for each call."""
    timeline, now = Timeline(hosts), 0
    for _ in range(STEPS):
        for index, name in enumerate(names):
            start = now if blocking else now + index * spacing
            end = timeline.allreduce(name, [start + delay for delay in delays])
            now = end + 5 if blocking else now
        now = end + 50 * MS
    return timeline


GRADIENTS = [f"layer{index}" for index in range(20)]


@pytest.mark.parametrize(
    ("names", "options", "delays_that_count"),
    [
        (GRADIENTS, {}, STEPS),
        (GRADIENTS, {"spacing": 3 * MS}, STEPS),
        ([None] * 20, {"spacing": 3 * MS}, STEPS),
        # In the first step, nothing shows that these are gradients and not blocking calls.
        (GRADIENTS, {"spacing": 20 * MS}, STEPS + len(GRADIENTS) - 1),
        (GRADIENTS, {"blocking": True}, STEPS * 20),
        ([None] * 20, {"blocking": True}, STEPS * 20),
    ],
    ids=["at once", "overlapping", "unnamed", "apart", "blocking", "blocking unnamed"],
)
def test_a_delay_is_charged_once_for_each_time_it_holds_the_others_up(
    local, names, options, delays_that_count
):
    timeline = training("aabb", [0, 0, 10 * MS, 0], names, **options)
    assert report(local, timeline.events)["straggler"] == {
        "rank": 2,
        "host": "b",
        "times_last": STEPS * 20,
        "cost_us": delays_that_count * 10 * MS,
        "stands_out": True,
    }


def test_ranks_that_are_late_together_do_not_hide_each_other(local):
    timeline, now = Timeline("aabb"), 0
    for step in range(STEPS):
        late = [now + 10 * MS, now + 10 * MS - 1]
        now = timeline.allreduce("w", [now, now, *(late if step % 2 else late[::-1])])
    summary = report(local, timeline.events)
    assert summary["slow_host"] == {"host": "b", "cost_us": STEPS * 10 * MS}
    assert not summary["straggler"]["stands_out"]
    assert "the ranks on b cost the others 100 ms" in run_report(local, timeline.events).stdout


def test_a_slight_delay_makes_no_straggler(local):
    text = run_report(local, training("ab", [0, 20], GRADIENTS).events).check().stdout
    assert "No rank stands out. Late arrivals cost 200 us" in text


def test_a_few_known_arrivals_make_no_straggler(local):
    timeline = Timeline("ab")
    for step, second in enumerate([50 * MS, None, None]):
        timeline.allreduce("w", [step * 60 * MS, second])
    assert not report(local, timeline.events)["straggler"]["stands_out"]
    assert "Only 1 of 3 operations show" in run_report(local, timeline.events).stdout


def test_steps_are_inferred_from_the_tensor_that_recurs(local):
    timeline = Timeline("a")
    for index, name in enumerate(["warm-up"] * 2 + ["w"] * 20):
        timeline.allreduce(name, [index * (MS if name == "w" else 1)])
    steps = report(local, timeline.events)["steps"]
    assert (steps["inferred_from"], steps["p50_us"], steps["max_us"]) == ("w", MS, MS)


def test_a_fused_message_counts_once(local):
    timeline = Timeline("ab")
    for name in "xyz":
        timeline.allreduce(name, [0, 0], transfer=50, size=1000, bytes=3000, fused=3)
    timeline.span(0, "gpu", "NCCL_ALLREDUCE", 0, 10, bytes=10**6, fused=5)
    summary = report(local, timeline.events)
    assert [list(row.values()) for row in summary["messages"]] == [
        ["TCP_ALLREDUCE", 2, 6000, 100, 60e6],
        ["NCCL_ALLREDUCE", 1, 10**6, 10, 100e9],
    ]
    assert [row["gpu_us"] for row in summary["ranks"]] == [10, 0]


def test_traffic_follows_a_rank_that_a_restart_moves(local):
    timeline = Timeline("aab")
    timeline.send(0, 2, 1000)
    timeline.send(1, 2, 500)
    timeline.send(2, 0, 70, "nccl")
    timeline.ranks += [
        [meta(4, "process_name", rank=0, host="a", attempt=1)],
        [meta(5, "process_name", rank=2, host="c", attempt=1)],
    ]
    timeline.send(3, 2, 200)
    assert [list(row.values()) for row in report(local, timeline.events)["traffic"]] == [
        ["a", "b", "tcp", 1500, 64, False],
        ["a", "c", "tcp", 200, 32, False],
        ["b", "a", "nccl", 70, 32, True],
    ]
    assert "nccl (computed)" in run_report(local, timeline.events).stdout


def test_what_the_figures_lack_is_noted_and_blamed_on_no_rank(local):
    timeline = Timeline("abc")
    timeline.allreduce("w", [0, 50 * MS, None])
    timeline.span(0, "op", "BARRIER", 0, 9, error="unfinished")
    timeline.span(1, "op", "BARRIER", 0, 9, error="rank 2 died")
    timeline.instant(2, "note", "DROPPED", events=1234)
    timeline.instant(2, "note", "LOST")
    timeline.instant(-1, "note", "TRUNCATED", reason="size limit")
    summary = report(local, timeline.events[:-1])
    assert (summary["complete"], summary["straggler"]) == (False, None)
    endings = ["size limit.", ": 2.", ": 1,234.", "end: 1.", "rank 2 died", "blamed: 1."]
    assert [
        note[-len(end) :] for note, end in zip(summary["notes"], endings, strict=True)
    ] == endings


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_names_stay_text(local):
    name = "</title><script>x</script>&amp;\"'{}%s \x1b[2J\x9b\u202e\n\0重み"
    timeline = training([name, "b"], [10 * MS, 0], [name, "\\udead"])
    timeline.send(0, 1, 1000)
    trace = json.dumps(timeline.events).encode().replace(b"\\\\udead", b"\xff\xc3")
    shown = r"""</title><script>x</script>&amp;"'{}%s \x1b[2J\u009b\u202e\x0a\x00重み"""

    text = run_report(local, trace, "--html", "page.html").check().stdout
    assert shown in text
    assert text.replace("\n", "").isprintable()
    page = Page(local.directory / "page.html")
    assert shown in page.text
    assert (page.tags.count("svg"), page.tags.count("script")) == (4, 0)
    assert run_report(local, trace, "--json").stdout.isascii()
    assert {row["name"] for row in report(local, trace)["tensors"]} == {name, r"\xff\xc3"}


def test_the_page_of_a_large_job_is_small_and_loads_nothing(local):
    ranks = range(1024)
    timeline = Timeline([f"node{rank // 8}" for rank in ranks])
    for step in range(3):
        timeline.allreduce("w", [step * 50 * MS + (rank == 777) * 9 * MS for rank in ranks])
    for step in range(5000):
        timeline.span(0, "step", "STEP", step * 30, 20 + step % 7)
    for rank in ranks:
        for host in range(rank % 8, 128, 32):
            timeline.send(rank, (host * 8 + rank % 4 * 64) % 1024, 1000 + rank)
    text = run_report(local, timeline.events, "--html", "page.html").check().stdout
    assert "Straggler: rank 777 on node97 cost the others 27.0 ms" in text
    assert "and 1,008 more" in text

    path = local.directory / "page.html"
    page = Page(path)
    assert path.stat().st_size < 200_000
    assert page.tags.count("svg") == 4
    assert "ranks 776 to 783: 27.0 ms" in page.text
    assert not page.attributes & {"src", "href"}
    assert not re.search(r"url\(|@import|\bnan\b|\binf\b", path.read_text())


def test_a_timeline_without_operations_still_gives_a_page(local):
    text = run_report(local, Timeline("a").events, "--html", "page.html").check().stdout
    assert "0 operations" in text
    assert Page(local.directory / "page.html").tags.count("figure") == 4


def test_a_real_job_with_a_rank_that_is_known_to_be_late(cluster):
    worker = (program("training_worker"), "late", 2, 100, STEPS)
    cluster.head.ringrun("-H node1:2,node2:1 --timeline-filename t.json", *worker).check()
    summary = report(cluster.head, "t.json")
    assert (summary["complete"], summary["notes"]) == (True, [])
    check_ringrun_totals(summary, json.loads((cluster.head.directory / "t.json").read_text()))

    straggler = summary["straggler"]
    assert (straggler["rank"], straggler["host"], straggler["stands_out"]) == (2, "node2", True)
    # Not 16 times as much, though it was that late for each of 16 gradients.
    assert straggler["cost_us"] == pytest.approx(STEPS * 100 * MS, rel=0.3)
    assert summary["steps"]["p50_us"] == pytest.approx(100 * MS, rel=0.3)
    between_hosts = [row["payload"] for row in summary["traffic"] if row["via"] == "tcp"]
    assert between_hosts == pytest.approx([STEPS * 400_000] * 2, rel=0.001)


HOROVOD_JOB = """
import time, torch, horovod.torch as hvd
hvd.init()
hvd.barrier()
for step in range(10):
    if hvd.rank() == 1:
        time.sleep(0.1)
    handles = [hvd.allreduce_async(torch.ones(100, 10), name=f"w{k}") for k in range(4)]
    for handle in handles:
        hvd.synchronize(handle)
    hvd.allreduce(torch.ones(3).half())
hvd.allgather(torch.ones(2), name="rows")
hvd.broadcast(torch.ones(2), 0, name="start")
hvd.join()
"""


def test_a_real_horovod_timeline_whole_and_cut_off(local):
    python = python_in("horovod")
    variables = {"TIMELINE": "h.json", "TIMELINE_MARK_CYCLES": 1, "CACHE_CAPACITY": 0}
    env = {f"HOROVOD_{name}": value for name, value in variables.items()}
    mpirun = (python.with_name("mpirun"), "-np", 2)
    local.run(*mpirun, python, "-c", HOROVOD_JOB, env=env, timeout=120).check()
    data = (local.directory / "h.json").read_bytes()
    events = json.loads(data)

    summary = report(local, data)
    assert (summary["writer"], summary["complete"]) == ("horovod", True)
    check_phases(summary, events)
    tensors = {(row["name"], row["operation"]): row for row in summary["tensors"]}
    unnamed, first = tensors[None, "ALLREDUCE"], tensors["allreduce.w0", "ALLREDUCE"]
    assert (unnamed["count"], unnamed["bytes"], first["bytes"]) == (10, 10 * 6, 10 * 4000)
    pid = next(e["pid"] for e in events if e.get("args", {}).get("name") == "allreduce.w0")
    outer = ("NEGOTIATE_ALLREDUCE", "ALLREDUCE")
    own = [time for span, time in spans_of(events) if span["pid"] == pid and span["name"] in outer]
    assert first["total_us"] == sum(own)
    messages = [row for row in summary["messages"] if row["phase"] == "MPI_ALLREDUCE"]
    assert sum(row["bytes"] for row in messages) == 10 * (6 + 4 * 4000)
    assert summary["straggler"]["rank"] == 1
    assert summary["straggler"]["cost_us"] == pytest.approx(10 * 100 * MS, rel=0.5)

    cut = data.rindex(b'{"ph": "E"', 0, len(data) // 2)
    for ending in (b"", b"\n", b'{"ph": "E", "t'):
        summary = report(local, data[:cut] + ending)
        check_phases(summary, json.loads(data[:cut].rstrip(b",\n") + b"]"))
        assert not summary["complete"]
        assert "never end" in summary["notes"][1]
