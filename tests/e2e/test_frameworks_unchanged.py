"""Real PyTorch, TensorFlow and Horovod programs that know nothing of ringrun, and the examples."""

import json
import re
import shutil
import textwrap

import pytest

from tests.e2e.workers import BOTH, COULD_NOT_START, UNTIL_GO, assert_mentions, python, sh
from tests.testbed import ROOT
from tests.testbed.environments import python_in

SLOW = 120
TRAINERS = ROOT / "tests/e2e/trainers.py"


def script(environment, code):
    return python_in(environment), "-c", textwrap.dedent(code)


def sbatch(head, *words):
    """The output of a job that succeeds. `sbatch --wait` would take up to 32 s more to notice."""
    head.run("sbatch", "-o", "log", *words).check()
    head.sh('while [ -n "$(squeue -h)" ]; do sleep 0.2; done', timeout=SLOW)
    output = (head.directory / "log").read_text()
    assert head.sh("squeue -h -t all -o %T") == "COMPLETED\n", output
    return output


def test_defaults_give_way_to_the_users_values(cluster):
    show = sh("echo ${OMP_NUM_THREADS-none} $PL_TRAINER_NUM_NODES $PL_TRAINER_DEVICES")

    def seen(flags, **env):
        return cluster.head.ringrun(flags, *show, env=env).check().answers

    assert seen("-H node1:2,node2:1") == ["1 2 2", "1 2 2", "none 2 1"]
    assert seen("-H node1:2", OMP_NUM_THREADS=4, PL_TRAINER_DEVICES=1) == ["4 1 1"] * 2
    assert seen("-H node1:2 --unset OMP_NUM_THREADS") == ["none 1 2"] * 2
    assert seen("-H node1:1") == ["none"]


def test_accelerate_is_sent_to_the_cpu_only_where_there_is_nothing_else(cluster):
    for node, device in zip(cluster.nodes, ["tty0", "nvidia0"], strict=True):
        node.sh(f"mount -t tmpfs tmpfs /dev; mknod -m 666 /dev/null c 1 3; touch /dev/{device}")
        node.sh(
            "mknod /dev/urandom c 1 9; [ ! -d /proc/driver ] || mount -t tmpfs tmpfs /proc/driver"
        )
    result = cluster.head.ringrun(BOTH, *sh("echo ${ACCELERATE_USE_CPU-unset}"))
    assert result.check().answers == ["true", "unset"]


@pytest.mark.parametrize("flags", ["", "--port-range 40000-40200"])
def test_jobs_that_start_at_once_get_ports_of_their_own(cluster, flags):
    command = sh(f"echo $MASTER_PORT $TF_CONFIG; {UNTIL_GO[2]}")
    jobs = [cluster.head.launch(f"-np 2 --tf-config {flags}", *command) for _ in range(20)]
    ports = []
    for job in jobs:
        master, config = job.wait_for("up", 2).so_far().by_rank()[0][0].split()
        ports += [master, *(each.split(":")[1] for each in json.loads(config)["cluster"]["worker"])]
    assert len(set(ports)) == 60


def test_tf_config_says_when_the_ports_run_out(cluster):
    for ranks in "-np 4", "-H node1:4,node2:4":
        result = cluster.head.ringrun(f"{ranks} --tf-config --port-range 40000-40002", *python(""))
        said = result.check(COULD_NOT_START).stderr
        assert_mentions(said, "40000-40002 has too few ports", "--tf-config, which needs 4")


def assert_trained_together(output):
    for name in "hugging_face", "lightning":
        reports = sorted(re.findall(rf"{name} (\d/\d) (\w+) (\S+)", output))
        assert [report[:2] for report in reports] == [("0/2", "wrote"), ("1/2", "idle")], output
        assert reports[0][2] == reports[1][2]


def test_trainers_on_two_hosts(make_cluster):
    head = make_cluster(2, decoys=True).head
    command = python_in("torch"), TRAINERS, "hugging_face", "lightning"
    assert_trained_together(head.ringrun(BOTH, *command, timeout=SLOW).check().stdout)


def test_trainers_inside_sbatch(make_cluster):
    head = make_cluster(2, slurm=True).head
    command = f"ringrun {python_in('torch')} {TRAINERS} lightning hugging_face"
    assert_trained_together(sbatch(head, "-N2", "--wrap", command))


def test_tensorflow_joins_with_tf_config(make_cluster):
    code = """
        import tensorflow as tf
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        rank = strategy.cluster_resolver.task_id
        total = strategy.reduce("SUM", strategy.run(lambda: tf.constant(rank + 1.0)), axis=None)
        print(rank, strategy.num_replicas_in_sync, int(total))
    """
    head = make_cluster(2, decoys=True).head
    result = head.ringrun(f"{BOTH} --tf-config", *script("tensorflow", code), timeout=SLOW)
    assert result.check().answers == ["0 2 3", "1 2 3"]


def test_without_tf_config_only_the_multi_worker_strategy_stops(local):
    code = """
        import os, sys
        if os.environ["RANK"] == "1":
            sys.exit()
        import tensorflow as tf
        print(tf.distribute.MirroredStrategy().num_replicas_in_sync)
        with tf.Graph().as_default():
            print(tf.distribute.MirroredStrategy().num_replicas_in_sync)
        tf.distribute.MultiWorkerMirroredStrategy()
        print("alone")
    """
    result = local.ringrun("-np 2", *script("tensorflow", code), timeout=SLOW).check(1)
    assert result.answers == ["1\n1"]
    assert_mentions(result.messages.splitlines()[-1], "--tf-config", "--unset TF_CONFIG")


def test_the_real_horovod_and_mpi4py(cluster):
    code = """
        import horovod.torch as hvd, torch
        from mpi4py import MPI
        hvd.init()
        total = hvd.allreduce(torch.tensor(hvd.rank() + 1), op=hvd.Sum).item()
        names = MPI.COMM_WORLD.allgather(MPI.Get_processor_name())
        print(hvd.mpi_enabled(), hvd.rank(), hvd.local_rank(), hvd.cross_rank(), total, *names)
    """
    flags = "-H node1:2,node2 -x UCX_TLS=tcp,self"
    assert cluster.head.ringrun(flags, *script("horovod", code), timeout=SLOW).check().answers == [
        f"True {place} 6 node1 node1 node2" for place in ("0 0 0", "1 1 0", "2 0 1")
    ]


@pytest.fixture
def examples(sandbox):
    """The examples in the jobs' directory, and a `python` that has PyTorch."""
    shutil.copytree(ROOT / "examples/launching", sandbox.folder("work"), dirs_exist_ok=True)
    sandbox.environment["PATH"] = f"{python_in('torch').parent}:{sandbox.environment['PATH']}"


@pytest.fixture
def placement_only(local, examples):
    """For the examples that differ from the smoke test only in how they place the ranks."""
    local.write("ddp.py", "import os; print(os.uname().nodename)")


def test_the_smoke_test_example(local, examples):
    assert (
        local.run("./smoke_test.sh", timeout=SLOW).check().stdout
        == "[0]<stdout>:2 ranks: y = 3.0 x + 1.0\n"
    )
    local.run("./smoke_test.sh", local.write("broken.py", "raise SystemExit(3)")).check(3)
    assert json.loads((local.directory / "smoke-test/summary.json").read_text())["status"] == 3


def test_the_sbatch_example(make_cluster, placement_only):
    output = sbatch(make_cluster(2, slurm=True).head, "slurm.sbatch")
    assert sorted(output.split()) == [f"[{r}]<stdout>:node{r // 2 + 1}" for r in range(4)]


def test_the_pbs_example(cluster, placement_only):
    nodes = cluster.head.write("nodes", "node1\nnode1\nnode2\nnode2\n")
    env = {"PBS_NODEFILE": nodes, "PBS_O_WORKDIR": nodes.parent}
    result = cluster["node1"].run("sh", nodes.parent / "job.pbs", env=env, cwd="/")
    assert result.check().answers == nodes.read_text().split()


def test_the_kubernetes_example(cluster, placement_only):
    as_json = "import json, yaml; print(json.dumps(yaml.safe_load(open('pytorchjob.yaml'))))"
    spec = json.loads(cluster.head.run("python", "-c", as_json).check().stdout)["spec"]
    roles = spec["pytorchReplicaSpecs"]
    pods = []
    for rank, role in enumerate([roles["Master"], roles["Worker"]]):
        (container,) = role["template"]["spec"]["containers"]
        env = {variable["name"]: "from a Secret of the cluster" for variable in container["env"]}
        env |= {"PET_MASTER_ADDR": "node1", "PET_MASTER_PORT": 23456, "PET_NODE_RANK": rank}
        env |= {"PET_NNODES": 2, "PET_NPROC_PER_NODE": spec["nprocPerNode"]}
        pods.append(cluster.nodes[rank].start(*container["command"], env=env))
    assert pods[0].wait().check().answers == ["node1", "node1", "node2", "node2"]
    pods[1].wait().check()
