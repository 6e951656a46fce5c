"""Fixtures of the end-to-end tests. Each test gets its own cache, directory and hosts.

def test_here(local):
    assert local.ringrun("-np 2", "printenv", "RINGRUN_RANK").check().answers == ["0", "1"]

def test_there(make_cluster):
    cluster = make_cluster(2)
    cluster["node2"].rename_link("eno1")
    job = cluster.head.launch("-H node1,node2", "sh", "-c", "echo up; sleep 100")
    job.wait_for("up", 2).signal(signal.SIGKILL)
    job.wait_until_gone()
"""

from contextlib import ExitStack, closing

import pytest

from tests.testbed import LoopbackCluster, Machine, NamespaceCluster, Sandbox, namespaces_available
from tests.testbed.slurm import slurm_installed, start_slurm
from tests.testbed.ssh import QUICK_LOGIN


@pytest.fixture
def sandbox():
    with closing(Sandbox()) as sandbox:
        yield sandbox


@pytest.fixture
def local(sandbox):
    """This machine, with no sshd."""
    return Machine(sandbox)


@pytest.fixture
def make_cluster(sandbox):
    """Makes the test's cluster of separate hosts, or skips the test without root."""
    with ExitStack() as stack:

        def make(nodes, *, decoys=False, slurm=False, gpus=0):
            if not namespaces_available():
                pytest.skip("separate hosts need root, to make namespaces")
            if slurm and not slurm_installed():
                pytest.skip("Slurm is not installed")
            cluster = stack.enter_context(closing(NamespaceCluster(sandbox, nodes, decoys)))
            cluster.ssh.configure("*", QUICK_LOGIN)
            if slurm:
                start_slurm(cluster, gpus)
            return cluster

        yield make


@pytest.fixture
def cluster(make_cluster):
    """Separate hosts head, node1 and node2."""
    return make_cluster(2)


@pytest.fixture
def ssh_cluster(request, sandbox):
    """node1 and node2 for any user: separate hosts for root, else aliases of this machine."""
    if namespaces_available():
        yield request.getfixturevalue("cluster")
        return
    with closing(LoopbackCluster(sandbox, 2)) as cluster:
        cluster.ssh.configure("*", QUICK_LOGIN)
        yield cluster


@pytest.fixture(params=["one host", "two hosts"])
def spread(request):
    """Starts a command with its ranks on one host, or split over two."""

    def launch(ranks, flags, *command):
        machine, flags = request.getfixturevalue("local"), f"-np {ranks} {flags}"
        if request.param == "two hosts":
            machine = request.getfixturevalue("cluster").head
            flags += f" -H node1:{(ranks + 1) // 2},node2:{ranks // 2}"
        return machine.launch(flags, *command)

    return launch
