"""The traffic account: the ranks' counters, --traffic and --summary-json."""

import json
import re
from collections import Counter

import pytest
from recordings import Timeline
from test_timeline import FOREVER, RECORD, worker

ACCOUNT = "--traffic --summary-json s.json"
FLOATS = 600_000
BYTES = 4 * FLOATS


@pytest.fixture
def summary(sandbox):
    return lambda: json.loads((sandbox.folder("work") / "s.json").read_text())


@pytest.mark.parametrize(
    ("command", "between_hosts", "within_hosts"),
    [
        (f"allreduce:{FLOATS}", 2, 4),
        (f"many:w:6:{FLOATS // 6} wait", 2, 4),
        (f"broadcast:{FLOATS}", 1, 2),
        (f"allgather:{FLOATS // 4}", 1, 2),
        (f"reducescatter:{FLOATS // 4}", 1, 2),
        (f"alltoall:{FLOATS // 4}", 2, 1),
    ],
)
def test_large_collectives_send_the_minimum(cluster, summary, command, between_hosts, within_hosts):
    cluster.head.ringrun(f"-H node1:2,node2:2 {ACCOUNT}", *worker(command)).check()
    traffic = summary()["traffic"]
    for via, copies in (("tcp", between_hosts), ("shm", within_hosts)):
        assert traffic[via]["payload"] == traffic[via]["minimum"] == copies * BYTES
        assert 0 < traffic[via]["protocol"] < traffic[via]["payload"] / 1000


def test_the_count_is_what_the_interfaces_carry(cluster, summary):
    def sent():
        counter = "/sys/class/net/eth0/statistics/tx_bytes"
        return int(cluster["node2"].sh(f"cat {counter}"))

    flags = f"-H node1:2,node2:1 {ACCOUNT}"
    cluster.head.ringrun(flags, *worker("")).check()
    before = sent()
    result = cluster.head.ringrun(flags, *worker("allreduce:5000000")).check()
    counted = summary()["traffic"]["hosts"][1]
    assert (counted["host"], counted["tcp"]["payload"]) == ("node2", 20_000_000)
    assert 1 < (sent() - before) / 20_000_000 < 1.06  # Headers add 4.6% without offloading.
    assert re.search(r"between hosts, by TCP +40.0 MB +\d+ B +40.0 MB +1.000", result.messages)
    assert re.search(r"from node2 +20.0 MB", result.messages)


def test_the_library_the_summary_and_the_timeline_agree(spread, summary, sandbox):
    script = "allreduce:50000 set:0:2 0@allreduce:7 2@allreduce:7 world many:w:9:10 wait traffic"
    result = spread(3, f"{ACCOUNT} {RECORD}", *worker(script)).wait().check()
    in_library, in_summary, in_timeline = Counter(), Counter(), Counter()
    for rank, lines in result.by_rank().items():
        for peer, via, payload, protocol in (map(int, line.split()[1:]) for line in lines):
            route = rank, peer, ("shm", "tcp")[via]
            in_library.update({(*route, "payload"): payload, (*route, "protocol"): protocol})
    for part in ("payload", "protocol"):
        for each in summary()["traffic"]["routes"]:
            in_summary[each["from"], each["to"], each["via"], part] += each[part]
        for event in Timeline(sandbox.folder("work") / "t.json").others("traffic"):
            for each in event["args"]["sent"]:
                in_timeline[event["rank"], each["to"], each["via"], part] += each[part]
    assert in_library.total() > 800_000
    assert in_library == in_summary == in_timeline
    assert (summary()["version"], summary()["traffic"]["complete"]) == (1, True)


def test_a_failed_job_has_its_account_before_its_cause(local, summary):
    script = f"allreduce:1000000 sleep:1500 1@exit:3 {FOREVER}"
    messages = local.ringrun(f"-np 2 {ACCOUNT}", *worker(script)).check(3).messages
    assert re.search(r"less up to a second's from the killed rank 0\n.*\n.* 8.00 MB", messages)
    assert "rank 1" in messages.splitlines()[-1]
    assert not summary()["traffic"]["complete"]


def test_a_program_without_the_library_has_an_empty_account(local, summary):
    result = local.ringrun(f"-np 2 {ACCOUNT}", "true").check()
    assert "the ranks sent nothing through ringrun's library" in result.messages
    assert summary()["traffic"]["routes"] == []
