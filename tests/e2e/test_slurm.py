"""Jobs inside allocations of a real Slurm, on hosts that refuse ssh."""

import json
import signal

import pytest
from test_elastic import WORKER, finish, generation, pids
from test_restarts import failing_until
from workers import agents

from tests.testbed import wait_until
from tests.testbed.job import marked

# Notes every signal. Rank 0 takes a while to save; the others leave at once, and not cleanly.
SAVER = """
import os, pathlib, signal, sys, time
rank = int(os.environ["RANK"])
received = []
def note(number, frame):
    received.append(number)
    with open(f"signals.{rank}", "a") as log:
        print(signal.Signals(number).name, file=log)
for number in signal.SIGUSR1, signal.SIGTERM:
    signal.signal(number, note)
pathlib.Path(f"up.{rank}").touch()
while not received:
    time.sleep(0.01)
if rank != 0:
    sys.exit(3)
time.sleep(2)
pathlib.Path("saved").touch()
"""


@pytest.fixture
def head(make_cluster):
    cluster = make_cluster(2, slurm=True)
    for node in cluster.nodes:
        node.sshds[22].stop()
    return cluster.head


def salloc(head, request, *command):
    return head.run("salloc", "--quiet", *request.split(), *command)


def test_an_allocation_needs_no_host_flag_and_no_ssh(head):
    variables = "$SLURM_PROCID/$SLURM_NTASKS $SLURM_LOCALID $SLURM_NODEID/$SLURM_NNODES"
    script = f"echo $(hostname) $RANK {variables} $SLURM_JOB_NODELIST"
    assert salloc(head, "-N2 -n3", "ringrun", "sh", "-c", script).check().answers == [
        "node1 0 0/3 0 0/2 node[1-2]",
        "node1 1 1/3 1 0/2 node[1-2]",
        "node2 2 2/3 0 1/2 node[1-2]",
    ]
    bench = ["ringrun", "-H", "node2:2,node1:2", "ringrun-bench", "--max-bytes", "1K"]
    assert "4 ranks, 2 hosts" in salloc(head, "-N2", *bench).check().stdout


def test_workers_see_the_whole_node_and_may_start_steps(head):
    script = "echo $SLURM_CPUS_ON_NODE $(srun --overlap -N1 -n1 -w node2 hostname)"
    request = "-N2 --ntasks-per-node=2"
    result = salloc(head, request, "ringrun", "--slots-per-host", "1", "sh", "-c", script)
    assert result.check().answers == ["2 node2", "2 node2"]


def test_a_failure_keeps_its_status_and_cause(head):
    script = '[ "$RANK" != 1 ] || exit 7; sleep 100'
    result = salloc(head, "-N2 --ntasks-per-node=1", "ringrun", "sh", "-c", script).check(7)
    assert "rank 1 on node2 exited with status 7" in result.messages


def test_srun_never_makes_two_jobs(head):
    result = head.run("srun", "-N2", "ringrun", "-H", "localhost", "echo", "ran")
    assert result.status == 2
    assert "ran" not in result.stdout


def sbatch(head, request, command):
    script = head.write("job.sh", f"#!/bin/sh\n#SBATCH {request} -o log\n{command}\n")
    return head.sh(f"sbatch --parsable {script}").strip()


def start_saver(head, program="python3 saver.py"):
    head.write("saver.py", SAVER)
    job = sbatch(head, "-N2 -n4", f"exec ringrun --summary-json summary.json {program}")
    wait_until(lambda: len(list(head.directory.glob("up.*"))) == 4, "the ranks did not start")
    return job


def check_preemption(head, name):
    log = head.directory / "log"
    wait_until(lambda: "from outside" in log.read_text(), log.read_text)
    assert (head.directory / "saved").exists()
    for rank in range(4):
        assert (head.directory / f"signals.{rank}").read_text() == f"{name}\n"
    cause = json.loads((head.directory / "summary.json").read_text())["root_cause"]
    assert cause["kind"] == "terminated"
    assert name in cause["message"]


# --signal=USR1@60 and --signal=B:USR1@60 send what the first two do, on a slow timer.
@pytest.mark.parametrize(
    ("scancel", "name"),
    [
        ("--signal=USR1", "SIGUSR1"),
        ("--batch --signal=USR1", "SIGUSR1"),
        ("--full --signal=USR1", "SIGUSR1"),
        ("", "SIGTERM"),
    ],
)
def test_preemption_signals_each_worker_once_and_lets_rank_0_save(head, scancel, name):
    head.sh(f"scancel {scancel} {start_saver(head)}")
    check_preemption(head, name)


@pytest.mark.parametrize(("scancel", "name"), [("--signal=USR1", "SIGUSR1"), ("", "SIGTERM")])
def test_a_save_outlives_the_wrapper_script_that_the_signal_killed(head, scancel, name):
    head.sh(f"scancel {scancel} {start_saver(head, 'sh -c ' + repr('python3 saver.py; true'))}")
    check_preemption(head, name)


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
def test_a_signal_for_only_the_task_of_each_step_reaches_the_workers(head, number):
    """That is how proctrack/cgroup signals. The test hosts have no cgroups of their own."""
    start_saver(head)
    keepers = [each for each in marked(f"{head.sandbox.root}/") if each.name == "rr-keeper"]
    assert len(keepers) == 2
    for keeper in keepers:
        keeper.signal(number)
    check_preemption(head, number.name)


def test_workers_get_all_of_their_nodes_gpus_however_the_job_asked(make_cluster):
    head = make_cluster(2, slurm=True, gpus=2).head

    def visible(request, command="ringrun --slots-per-host 1"):
        script = f"{command} --no-prefix sh -c 'echo $(hostname)=$CUDA_VISIBLE_DEVICES'"
        return sorted(salloc(head, request, "sh", "-c", script).check().stdout.split())

    both = ["node1=0,1", "node2=0,1"]
    assert visible("-N2 --gpus-per-node=2") == both
    assert visible("-N2 --ntasks-per-node=2 --gpus-per-task=1") == both
    assert visible("-N2 -n4 --gres=gpu:2 --ntasks-per-gpu=1") == both
    assert visible("-N2 --gpus=3") == ["node1=0,1", "node2=0"]
    hostile = "SLURM_LABELIO=1 SLURM_EXPORT_ENV=NONE CUDA_VISIBLE_DEVICES=7"
    assert visible("-N2", f"{hostile} ringrun --slots-per-host 1") == ["node1=", "node2="]

    sbatch(head, "-N1 --gres=gpu:2", "CUDA_VISIBLE_DEVICES=1 ringrun -np 1 printenv")
    log = head.directory / "log"
    wait_until(lambda: log.exists() and "CUDA_VISIBLE" in log.read_text(), "no output")
    assert "[0]<stdout>:CUDA_VISIBLE_DEVICES=1\n" in log.read_text()


def test_a_killed_launcher_leaves_nothing_in_the_allocation(head):
    worker = "setsid sleep 100 & echo up; wait"
    script = f"ringrun sh -c '{worker}' & echo $! >pid; wait; exec sleep 100"
    job = head.start("salloc", "-N2", "--ntasks-per-node=1", "sh", "-c", script).wait_for("up", 2)
    head.sh("kill -9 $(cat pid)")
    wait_until(lambda: not job.workers(), lambda: f"left over: {job.workers()}")
    wait_until(lambda: not head.sh("squeue --noheader --steps"), "a step is left")


def test_restarts_and_elastic_jobs_recover_within_an_allocation(make_cluster):
    cluster = make_cluster(3, slurm=True)
    for node in cluster.nodes:
        node.sshds[22].stop()
    head, launcher = cluster.head, ["salloc", "-N3", "--ntasks-per-node=1", "ringrun", "-np", 2]
    result = head.run(*launcher, "--max-restarts=2", *failing_until(2)).check()
    assert result.answers == ["0 0 of 2\n1 1 of 2\n2 2 of 2"] * 2

    job = head.start(*launcher, "--max-np=2", "--min-np=2", WORKER)
    first = generation(job, 2)
    job.workers(1)[0].signal()
    second = generation(job, 2, first)
    agents(job, cluster["node2"])[-1].signal()
    third = generation(job, 2, second)
    assert pids(third)[0] == pids(first)[0]
    assert any(map(cluster["node3"].runs, job.workers()))
    assert "lost node2: the agent was killed" in finish(head, job, 2).messages
