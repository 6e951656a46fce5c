"""Strangers gain nothing at any listener, and a job goes on while a crowd of them says nothing.

The crowd is there before the rightful peer calls, and is larger than the limit on descriptors.
"""

import hashlib
import os
import resource
import socket
from contextlib import ExitStack

import pytest
from strangers import CROWD, idle_crowd, listeners, try_to_get_in
from workers import python, sh

from tests.testbed import program, wait_until

DESCRIPTORS = 256
LIMIT = f"ulimit -n {DESCRIPTORS}"
SECRET = "5e" * 32
WORKER = program("one_allreduce")
RANKS = [f"generation 0 round 0 rank {rank}" for rank in range(4)]
SERVICES = ["rendezvous", "agent 0", "agent 1", "nodes of ", "meeting of 2 in ", *RANKS]
# Agents and workers on other hosts get the limit too.
LIMITED_SSH = f"""--rsh 'ssh -T {{host}} "{LIMIT};"'"""


def limited(*command):
    return *sh(f'{LIMIT}; exec "$@"'), "sh", *command


def launch(machine, flags, *command, **options):
    return machine.start(*sh(f'{LIMIT}; exec ringrun {flags} "$@"'), "sh", *command, **options)


def secret_of(job):
    return bytes.fromhex(job.workers()[0].variable("RINGRUN_SECRET"))


def await_listeners(job, count):
    wait_until(lambda: len(listeners(job)) == count, lambda: f"{listeners(job)} {job.so_far()}")
    return listeners(job)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


@pytest.fixture
def crowd():
    """Holds idle connections to some listeners until the test ends."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limits[1] < 10 * CROWD:
        pytest.skip("the hard limit on descriptors is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    with ExitStack() as stack:
        yield lambda found: [stack.enter_context(one) for each in found for one in idle_crowd(each)]
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.fixture
def besiege(crowd):
    """Returns each listener's service, and whether only its own host can reach it."""

    def visit(job, count, secret=None):
        found = await_listeners(job, count)
        secret = secret or secret_of(job)
        seen = sorted((try_to_get_in(each, secret, SERVICES), each.is_local) for each in found)
        crowd(found)
        return seen

    return visit


def worker_after_go(ranks):
    wait = f"case $RINGRUN_RANK in {ranks}) until [ -e go ]; do sleep 0.02; done ;; esac"
    return sh(f"{wait}; exec {WORKER}")


def finish(machine, job, ranks):
    machine.write("go", "")
    total = ranks * (ranks - 1) // 2
    assert job.wait().check().stdout.count(f"sum {total}\n") == ranks


def test_one_host_where_pmi_is_no_listener(local, besiege):
    job = launch(local, "-np 2", *worker_after_go("1"))
    assert besiege(job, 2) == [(RANKS[0], True), ("rendezvous", True)]
    finish(local, job, 2)


def test_two_hosts(cluster, besiege):
    job = launch(cluster.head, f"{LIMITED_SSH} -H node1:2,node2", *worker_after_go("1|2"))
    assert besiege(job, 3) == [(RANKS[0], False), (RANKS[0], True), ("rendezvous", False)]
    finish(cluster.head, job, 3)


def test_the_probe_and_the_tunnel_of_a_job_that_grows(make_cluster, besiege):
    head = make_cluster(3).head
    head.firewall("input", "tcp flags == syn reject with tcp reset")
    head.write("hosts", "node1\nnode2\n")
    flags = f"{LIMITED_SSH} -np 2 --host-discovery-script 'cat hosts'"
    job = launch(head, flags, program("elastic_worker")).wait_for("size=2", 2)
    assert besiege(job, 7) == [
        *[(service, False) for service in ("agent 0", "agent 1", *RANKS[:2], "rendezvous")],
        *[("rendezvous", True)] * 2,
    ]
    head.write("more", "node1\nnode2\nnode3\n").rename(head.directory / "hosts")
    job.wait_for("size=3", 3)
    head.write("go", "")
    assert job.wait().check().stdout.count("counted each once") == 3


def test_the_gathering_of_nodes(local, besiege):
    flags = f"--nnodes 2 --rendezvous 127.0.0.1:{free_port()} --node-rank"
    first = launch(local, f"{flags} 0", WORKER, env={"RINGRUN_SECRET": SECRET})
    assert besiege(first, 1, hashlib.sha256(SECRET.encode()).digest()) == [("nodes of ", False)]
    second = launch(local, f"{flags} 1", WORKER, env={"RINGRUN_SECRET": SECRET})
    finish(local, first, 2)
    second.wait().check()


def test_the_meeting_under_another_launcher(local, besiege):
    env = {"WORLD_SIZE": 2, "RINGRUN_MASTER": f"127.0.0.1:{free_port()}", "RINGRUN_SECRET": SECRET}
    first = local.start(*limited(WORKER), env=env | {"RANK": 0})
    assert besiege(first, 1, bytes.fromhex(SECRET)) == [("meeting of 2 in ", False)]
    assert "sum 1" in local.run(*limited(WORKER), env=env | {"RANK": 1}).check().stdout
    assert "sum 1" in first.wait().check().stdout


def test_a_crowd_leaves_a_rank_most_of_its_descriptors(local, crowd):
    job = launch(local, "-np 2", *worker_after_go("1"))
    [listener] = [each for each in await_listeners(job, 2) if isinstance(each.address, str)]
    crowd([listener])
    try_to_get_in(listener, secret_of(job), SERVICES)  # So it has been through the whole queue.
    assert len(os.listdir(f"/proc/{listener.process.pid}/fd")) < DESCRIPTORS / 4


def test_the_store_of_gloo(local, crowd):
    """It has no secret. test_gloo_store.py has its other guards."""
    client = python("""
        import http.client
        while not os.path.exists("go"):
            time.sleep(0.02)
        store = http.client.HTTPConnection("127.0.0.1", os.environ["HOROVOD_GLOO_RENDEZVOUS_PORT"])
        store.request("PUT", "/scope/key", b"value")
        print(store.getresponse().status)
    """)
    job = launch(local, "--gloo", *client)
    found = await_listeners(job, 2)
    assert all(each.is_local for each in found)
    crowd(found)
    local.write("go", "")
    assert job.wait().check().answers == ["200"]
