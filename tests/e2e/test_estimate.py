"""ringrun-report --estimate, against arithmetic and against the hosts' own counters."""

import json
import shlex

import pytest

from tests.testbed import program

LAYOUTS = ["node1,node2", "node1:2,node2:3,node3:1", "node[1-4]:2", "node[1-5]"]


def run_estimate(machine, flags):
    return machine.run(program("ringrun-report"), "--estimate", *shlex.split(flags))


def estimate(machine, flags):
    return json.loads(run_estimate(machine, f"--json {flags}").check().stdout)


def measure(cluster, layout, parameters, bias_percent, steps, mtu=1500):
    """Each host's estimate, and a step's bytes out of its link, into it, and into sockets."""
    worker = (program("training_worker"), "traffic", parameters, bias_percent, steps)
    ranks = iter(cluster.head.ringrun(f"-H {layout}", *worker).check().by_rank().values())
    flags = f"--parameters {parameters} -H {layout} --mtu {mtu}"
    for host in estimate(cluster.head, flags)["hosts"]:
        counts = [[int(line) / steps for line in next(ranks)] for _ in range(host["slots"])]
        yield host, counts[0][0], counts[0][1], sum(count[2] for count in counts)


@pytest.mark.parametrize("mtu", [65535, 1500])
def test_the_estimate_for_10_mb_is_within_two_percent_of_the_links_counters(make_cluster, mtu):
    cluster = make_cluster(5)
    if mtu == 1500:
        # A virtual link passes packets of 64 KiB, unless it is made to cut them up as a wire does.
        for node in cluster.nodes:
            node.sh("ip link set eth0 gso_max_segs 1")
    for layout in LAYOUTS:
        for host, sent, received, _ in measure(cluster, layout, 2_500_000, 1, 3, mtu):
            assert host["total"] == pytest.approx(sent, rel=0.02), layout
            assert host["total"] == pytest.approx(received, rel=0.02), layout


def test_sockets_carry_the_payload_and_little_else(make_cluster):
    cluster = make_cluster(5)
    # Without small tensors the payload is the minimum, so all beyond it is framing.
    for layout in LAYOUTS:
        for host, _, _, over_tcp in measure(cluster, layout, 2_500_000, 0, 3):
            assert over_tcp == pytest.approx(host["payload"], rel=0.001), layout

    # A model of 40 kB rides in the opening, which loads the hosts unevenly.
    hosts = list(measure(cluster, "node[1-3]", 10_000, 1, 100))
    assert [host["payload"] for host, *_ in hosts] == [80_000, 40_000, 40_000]
    for host, _, _, over_tcp in hosts:
        assert over_tcp == pytest.approx(host["payload"], rel=0.1)


def test_each_share_is_shown_by_itself(local):
    flags = "--parameters 7B --dtype bfloat16 --hosts 4 --slots 8"
    result = estimate(local, flags)
    host, nccl = result["hosts"][3], result["nccl"]
    assert (result["version"], result["bytes"], result["minimum"]) == (1, 14e9, 21e9)
    assert (host["slots"], host["payload"], host["framing"]) == (8, 21e9, 2 * (56 + 32))
    assert host["headers"] == pytest.approx(21e9 / 1448 * 66)
    assert (nccl["computed"], nccl["payload"]) == (True, 14e9 * 2 * 31 / 32)
    text = run_estimate(local, flags).check().stdout
    assert "TCP/IP headers" in text
    assert "computed for NCCL" in text


def test_one_host_sends_nothing(local):
    result = estimate(local, "--parameters 1M -H a:8")
    assert result["hosts"][0]["total"] == result["nccl"]["total"] == 0


@pytest.mark.parametrize("count", ["25600000", "25.6M", "25.6m", "2.56e7", "25,600,000", "0.0256B"])
def test_a_count_may_be_written_as_people_do(local, count):
    assert estimate(local, f"--parameters {count} -H 2")["parameters"] == 25_600_000


def test_hosts_may_come_from_a_hostfile(local):
    local.write("hosts", "a slots=2\nb slots=6\n")
    hosts = estimate(local, "--parameters 1M --hostfile hosts")["hosts"]
    assert [(host["host"], host["slots"]) for host in hosts] == [("a", 2), ("b", 6)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-H 2", "needs --parameters"),
        ("--parameters 1M", "needs --hostfile, or --hosts"),
        ("--parameters 1M -H 0", "a count from 1"),
        ("--parameters 25,6M -H 2", "not '25,6M'"),
        ("--parameters 100MB -H 2", "must be a count"),
        ("--parameters 1.5 -H 2", "must be a count"),
        ("--parameters nan -H 2", "must be a count"),
        ("--parameters 1M -H 2 --dtype fp16", "float16, bfloat16"),
        ("--parameters 1M -H a:gpu,b:gpu", "add --slots"),
    ],
)
def test_a_job_that_is_badly_described_is_refused(local, flags, message):
    assert message in run_estimate(local, flags).check(2).stderr
