"""Workers that srun, mpirun or torchrun has started join each other, or say what to set."""

import secrets
import signal

import pytest

from tests.testbed import program
from tests.testbed.environments import python_in
from tests.testbed.machine import find_tool
from tests.testbed.mpi import find_mpi

OPEN_MPI = "mpirun.openmpi --allow-run-as-root --oversubscribe"


def installed(command):
    if not find_tool(command.split()[0]):
        pytest.skip(f"{command.split()[0]} is not installed")
    return command.split()


def ranks_and_sums(result):
    return sorted((line.split()[1], line.split()[-1]) for line in result.stdout.splitlines())


def all_joined(size):
    return [(f"{rank}/{size}", str(sum(range(size)))) for rank in range(size)]


@pytest.fixture
def slurm(make_cluster):
    return make_cluster(2, slurm=True, decoys=True)


@pytest.mark.parametrize(
    "launcher", ["debian-openmpi", "conda-openmpi", "debian-mpich", "torchrun"]
)
def test_two_jobs_at_once_on_one_host_need_no_setting(make_cluster, launcher):
    if launcher == "torchrun":
        flags = "-m torch.distributed.run --standalone --nproc-per-node=3 --no-python"
        command = [python_in("torch"), *flags.split()]
    else:
        flags = "--allow-run-as-root --oversubscribe" if "openmpi" in launcher else ""
        command = [find_mpi(launcher).mpirun, *flags.split(), "-np", 3]
    head = make_cluster(1).head
    for job in [head.start(*command, program("one_allreduce")) for _ in range(2)]:
        assert ranks_and_sums(job.wait().check()) == all_joined(3)
    assert not list(head.cache.iterdir())


def test_open_mpi_across_hosts(cluster):
    command = [*installed(OPEN_MPI), "-x", "XDG_CACHE_HOME", "-H", "node1:2,node2:1", "-np", 3]
    assert ranks_and_sums(cluster.head.run(*command, program("one_allreduce"))) == all_joined(3)


def test_mpich_across_hosts_needs_two_variables(cluster):
    command = [*installed("mpirun.mpich"), "-hosts", "node1,node2", "-np", 3]
    refused = cluster.head.run(*command, program("one_allreduce"))
    assert refused.status != 0
    assert "RINGRUN_MASTER" in refused.stderr
    assert "rank 0/1" not in refused.stdout
    settings = {"RINGRUN_MASTER": "node1:4000", "RINGRUN_SECRET": secrets.token_hex(32)}
    joined = cluster.head.run(*command, program("one_allreduce"), env=settings)
    assert ranks_and_sums(joined.check()) == all_joined(3)


def test_srun(slurm):
    def srun(flags, *command):
        return slurm.head.run("srun", *flags.split(), *command)

    one_allreduce, worker = program("one_allreduce"), program("runtime_worker")
    assert ranks_and_sums(srun("-N2 -n4 -m cyclic", one_allreduce).check()) == all_joined(4)
    assert ranks_and_sums(srun("-n1", one_allreduce).check()) == all_joined(1)
    assert srun("-N2 -n3", worker, "rejoin", 2).check().stdout == "rejoined\n" * 3
    twice = srun("-N2 -n3", "sh", "-c", f"{one_allreduce} && {one_allreduce}")
    assert ranks_and_sums(twice.check()) == sorted(2 * all_joined(3))

    # srun leaves the other tasks running, so they must notice by themselves.
    early = srun("-N2 -n4", worker, "exit-early", 3)
    assert early.status != 0
    assert "rank 1 on node1" in early.stdout


def test_tasks_that_cannot_meet_give_up_and_say_what_to_set(slurm):
    slurm["node2"].hide(slurm.head.cache.parent)
    result = slurm.head.run(
        "srun", "-N2", program("one_allreduce"), env={"HOROVOD_START_TIMEOUT": 1}
    )
    assert result.status != 0
    assert "rank 1 did not join within 1 s" in result.stderr
    assert "rank 0 was not found within 1 s" in result.stderr
    assert result.stderr.count("RINGRUN_MASTER") == 2


def test_a_wrong_secret_is_not_admitted(cluster):
    def start(rank):
        task = {"RANK": rank, "WORLD_SIZE": 2, "HOROVOD_START_TIMEOUT": 2}
        settings = {"RINGRUN_MASTER": "node1:4000", "RINGRUN_SECRET": secrets.token_hex(32)}
        return cluster.nodes[rank].start(program("one_allreduce"), env=task | settings)

    host, guest = start(0), start(1)
    assert "rank 1 did not join" in host.wait().stderr
    assert "rank 0 was not found" in guest.wait().stderr


def test_a_frozen_rank_0_is_reported_although_it_runs_the_server(local):
    def start(rank):
        task = {"RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "MASTER_PORT": 1}
        limits = {"HOROVOD_STALL_CHECK_TIME_SECONDS": 1, "HOROVOD_STALL_SHUTDOWN_TIME_SECONDS": 1}
        return local.start(program("runtime_worker"), "loop", 10, env=task | limits)

    frozen, waiting = start(0), start(1)
    waiting.wait_for("looping")
    frozen.signal(signal.SIGSTOP)
    assert "the job stalled" in waiting.wait().stdout
