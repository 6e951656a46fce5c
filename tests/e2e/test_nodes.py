"""One launcher on each node, started by hand, by srun or as the pods of a PyTorchJob."""

import json
import signal

import pytest

from tests.e2e.workers import (
    COULD_NOT_START,
    IDLE_WITH_DAEMON,
    LOST_HOST,
    USAGE,
    assert_mentions,
    python,
    sh,
)
from tests.testbed import program

SECRET = "0123456789abcdefghij"
PLACE = "echo $(hostname) $RANK/$WORLD_SIZE $LOCAL_RANK"


@pytest.fixture
def pods(make_cluster):
    cluster = make_cluster(3, decoys=True)
    for host in cluster.hosts.values():
        host.sshds[22].stop()
    return cluster


@pytest.fixture
def start(pods):
    def launch(rank, flags, *command, count=2, host=None, env=None):
        nodes = f"--nnodes {count} --node-rank {rank} --rendezvous node1:4000"
        env = {"RINGRUN_SECRET": SECRET, **(env or {})}
        return pods.nodes[rank if host is None else host].launch(
            f"{nodes} {flags}", *command, env=env
        )

    return launch


def test_late_nodes_form_one_job_and_run_their_own_commands(pods, start):
    def command(word):
        return sh(f"{PLACE} {word} $MINE $(basename $PWD); {program('one_allreduce')} >/dev/null")

    (pods.head.directory / "there").mkdir()
    early = start(2, "--wdir there -x MINE=c", *command("last"), count=3)
    first = start(0, "--slots-per-host 2", *command("first"), count=3, env={"MINE": "a"})
    first.wait_for("for node 1 of 3")
    late = start(1, "", *command("second"), count=3)
    assert first.wait().check().answers == [
        "node1 0/4 0 first a work",
        "node1 1/4 1 first a work",
        "node2 2/4 0 second work",
        "node3 3/4 0 last c there",
    ]
    assert [job.wait().check().stdout for job in (early, late)] == ["", ""]


def test_np_counts_the_ranks_of_all_nodes(start):
    for ranks, hosts in [(3, "node1 node1 node2"), (1, "node1")]:
        jobs = [start(rank, f"-np {ranks}", "hostname") for rank in (0, 1)]
        assert jobs[0].wait().check().answers == hosts.split()
        jobs[1].wait().check()
    for job in [start(rank, "-np 5 --slots-per-host 2", "true") for rank in (0, 1)]:
        assert_mentions(job.wait().check(USAGE).stderr, "only 4")


def test_every_node_ends_with_the_root_cause(pods, start):
    script = sh("[ $RANK = 2 ] || exit 0; until [ -e go ]; do sleep 0.02; done; exit 7")
    jobs = [start(rank, "--verbose --summary-json out", *script, count=3) for rank in range(3)]
    jobs[0].wait_for("exited with status 0", 2)
    pods.head.write("go", "")
    for job in jobs:
        assert_mentions(job.wait().check(7).stderr.splitlines()[-1], "rank 2 on node3 .* status 7")
    assert json.loads((pods.head.directory / "out").read_text())["root_cause"]["rank"] == 2


def test_a_missing_program_on_one_node_starts_no_rank(start):
    for job in start(0, "", "echo", "ran"), start(1, "", "./missing"):
        assert_mentions(job.wait().check(127).stderr, "node2", "missing")
        assert not job.wait().stdout


@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_end_of_any_launcher_ends_the_job(start, victim, number):
    jobs = [start(rank, "", *IDLE_WITH_DAEMON) for rank in (0, 1)]
    jobs[0].wait_for("up", 2)
    jobs[victim].signal(number)
    survivor = jobs[1 - victim].wait()
    if number == signal.SIGTERM:
        assert_mentions(survivor.check(128 + number).stderr, "SIGTERM")
        jobs[victim].wait().check(128 + number)
    else:
        assert_mentions(survivor.check(LOST_HOST).stderr, "lost node2" if victim else "lost node 0")
    for job in jobs:
        job.wait_until_gone()


def test_nodes_that_are_cut_off_from_each_other_both_end(pods, start):
    jobs = [start(rank, "--heartbeat-timeout 3", *IDLE_WITH_DAEMON) for rank in (0, 1)]
    jobs[0].wait_for("up", 2)
    pods["node2"].firewall("input", "drop")
    pods["node2"].firewall("output", "drop")
    for job in jobs:
        assert_mentions(job.wait().check(LOST_HOST).stderr, "lost")
        job.wait_until_gone()


def test_a_node_that_never_comes_is_named_and_no_rank_runs(start):
    there = start(1, "", "echo", "ran", count=3)
    first = start(0, "--start-timeout 4", "echo", "ran", count=3)
    for job in first, there:
        assert_mentions(job.wait().check(COULD_NOT_START).stderr, "node 2 of 3 did not join")
    assert not first.wait().stdout


def test_a_node_with_another_secret_does_not_join(start):
    first = start(0, "", "echo", "ran")
    start(1, "", "true", env={"RINGRUN_SECRET": "x" * 20}).wait_for("something else answered")
    assert first.running
    assert not first.so_far().stdout


def test_pods_never_run_separate_jobs(local):
    pod = {"PET_NNODES": 2, "PET_NODE_RANK": 1, "MASTER_ADDR": "localhost", "MASTER_PORT": 1}
    assert_mentions(local.ringrun("-H localhost", "true", env=pod).check(USAGE).stderr, "pods")
    with_local_rank = local.ringrun("", "true", env={**pod, "LOCAL_RANK": 0})
    assert_mentions(with_local_rank.check(USAGE).stderr, "RINGRUN_SECRET")


def test_the_limit_on_ranks_holds_for_nodes(local):
    flags = "--nnodes 65536 --node-rank 0 --slots-per-host 1000000 --dry-run"
    assert_mentions(local.ringrun(flags, "true").check(USAGE).stderr, "over the limit")


def test_a_wrong_node_is_turned_away_and_one_that_left_may_return(start):
    first = start(0, "", "true", count=3)
    assert_mentions(start(1, "", "true", count=2).wait().check(USAGE).stderr, "same --nnodes")
    twins = [start(1, "", "true", count=3, host=host) for host in (1, 2)]
    first.wait_for("is already node 1")
    for twin in twins:
        twin.signal(signal.SIGTERM)
        twin.wait()
    for job in start(1, "", "true", count=3), start(2, "", "true", count=3), first:
        job.wait().check()


def test_two_nodes_0_do_not_run_alone(start):
    for job in [start(0, "--start-timeout 0.3", "echo", "ran", host=host) for host in (0, 1)]:
        assert not job.wait().check(COULD_NOT_START).stdout


def test_workers_get_a_secret_of_their_own_job(start):
    def secrets():
        jobs = [start(rank, "", "printenv", "RINGRUN_SECRET") for rank in (1, 0)]
        return [job.wait().check() for job in jobs][1].answers

    (a, b), (c, d) = secrets(), secrets()
    assert a == b != c == d != SECRET


@pytest.mark.parametrize(
    "content",
    [f"{SECRET}\n", f"\ufeff{SECRET}\r\n", f"\n  {SECRET[:9]}\n{SECRET[9:]} \n\n"],
    ids=["newline", "windows", "wrapped"],
)
def test_a_secret_file_equals_the_variable_however_it_was_saved(pods, start, content):
    pods.head.write("secret", content, 0o600)
    other = start(1, "--secret-file secret", "true", env={"RINGRUN_SECRET": "x" * 20})
    start(0, "", "true").wait().check()
    other.wait().check()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--nnodes 2", "--node-rank"),
        ("--nnodes 2 --node-rank 2", "from 0 to 1"),
        ("--node-rank 1", "need --nnodes"),
        ("--nnodes 2 --node-rank 1", "--rendezvous"),
        ("--nnodes 2 --node-rank 1 --rendezvous localhost", "HOST:PORT"),
        ("--nnodes 2 --node-rank 1 --rendezvous localhost:1", "openssl rand"),
        ("--nnodes 2 --node-rank 1 --secret-file short", "16 or more"),
        ("--nnodes 2 --node-rank 1 --secret-file wide", "UTF-16"),
        ("--nnodes 2 --node-rank 1 --secret-file /dev/zero", "over the limit"),
        ("--nnodes 2 --node-rank 1 -H localhost", "cannot go with"),
    ],
)
def test_incomplete_flags_say_what_to_add(local, flags, said):
    local.write("short", "hunter2\n")
    (local.directory / "wide").write_text(SECRET, "utf-16")
    result = local.ringrun(flags, "true").check(USAGE)
    assert_mentions(result.stderr, said)
    assert "hunter2" not in result.stderr


def test_a_dry_run_needs_no_secret(local):
    result = local.ringrun("--nnodes 2 --node-rank 1 -np 4 --dry-run --json", "true").check()
    assert [rank["cross_rank"] for rank in json.loads(result.stdout)["ranks"]] == [0, 0, 1, 1]


@pytest.mark.parametrize("operator", ["new", "old"])
def test_a_pytorchjobs_variables_fill_in_the_flags(pods, operator):
    def pod(rank, **more):
        env = {"KUBERNETES_SERVICE_HOST": "node3", "MASTER_ADDR": "node1", "MASTER_PORT": 23456}
        env |= {"RANK": rank, "WORLD_SIZE": 2, **more}
        if operator == "new":
            env |= {"PET_MASTER_ADDR": "node1", "PET_MASTER_PORT": 23456, "WORLD_SIZE": 4}
            env |= {"PET_NNODES": 2, "PET_NODE_RANK": rank, "PET_NPROC_PER_NODE": 2}
        elif rank == 0:
            env["MASTER_ADDR"] = "localhost"
        flags = "--slots-per-host 2" if operator == "old" else ""
        return pods.nodes[rank].launch(flags, *sh(PLACE), env=env)

    assert_mentions(pod(0).wait().check(USAGE).stderr, "RINGRUN_SECRET")
    # A pod's name resolves only once it is up.
    names = pods["node2"].path("/etc/hosts")
    known = names.read_text()
    names.write_text("")
    worker, master = (pod(rank, RINGRUN_SECRET=SECRET) for rank in (1, 0))
    if operator == "new":
        worker.wait_for("cannot resolve 'node1'")
    names.write_text(known)
    assert master.wait().check().answers == [f"node{r // 2 + 1} {r}/4 {r % 2}" for r in range(4)]
    worker.wait().check()


def test_srun_fills_in_the_flags(make_cluster):
    cluster = make_cluster(2, slurm=True, decoys=True)
    show = sh(f"{PLACE} $SLURM_PROCID/$SLURM_NTASKS; {program('one_allreduce')} >/dev/null")
    expected = [f"node{r // 2 + 1} {r}/4 {r % 2} {r}/4" for r in range(4)]

    def srun(words, *command, **options):
        return cluster.head.run("srun", *words.split(), *command, **options)

    assert srun("-N2 ringrun -np 4", *show).check().answers == expected
    assert srun("-N2 -n4 ringrun", *show).check().answers == expected
    assert not list(cluster.head.cache.iterdir())
    assert srun("-N2 ringrun --nnodes 1", "printenv", "WORLD_SIZE").check().answers == ["1\n1"]
    failed = srun("-N2 ringrun", *sh("exit $((RANK * 7))")).check(7)
    assert failed.stderr.count("rank 1 on node2 exited with status 7") == 1

    cluster["node2"].hide(cluster.head.cache.parent)
    apart = srun("-N2 ringrun --start-timeout 0.5", "echo", "ran").check(COULD_NOT_START)
    assert_mentions(apart.stderr, "share no home", "RINGRUN_SECRET")
    assert srun("-N2 ringrun -np 4", *show, env={"RINGRUN_SECRET": SECRET}).answers == expected


def test_under_srun_a_signal_reaches_each_rank_once(make_cluster):
    head = make_cluster(2, slurm=True).head
    code = """
        signal.signal(signal.SIGUSR1, lambda *_: print("warned"))
        signal.signal(signal.SIGTERM, lambda *_: print("told"))
        print("up")
        while not os.path.exists("go"):
            time.sleep(0.02)
        time.sleep(0.8)
    """
    job = head.start("srun", "-N2", "ringrun", *python(code)).wait_for("up", 2)
    for name, word in ("USR1", "warned"), ("TERM", "told"):
        head.sh(f"scancel --signal={name} 1")
        job.wait_for(word, 2)
    head.write("go", "")
    assert job.wait().check(128 + signal.SIGTERM).answers == ["up\nwarned\ntold"] * 2
