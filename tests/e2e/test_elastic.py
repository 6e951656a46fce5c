"""Elastic jobs of a C++ program: workers die, hosts come and go, and the state lives on."""

import json
import re
import signal

import pytest
from workers import COULD_NOT_START, NEVER, USAGE, agents, assert_mentions, last_words, sh

from tests.testbed import Process, program, wait_until

WORKER = program("elastic_worker")
KILLED = 128 + signal.SIGKILL
JOINED = re.compile(r"\[(\d+)\]<stdout>:joined (.*)")


def generation(job, size, after=()):
    """Waits for `size` ranks that are at work at a later step than those of `after`."""
    found = []

    def is_complete():
        by_step = {}
        for prefix, line in JOINED.findall(job.so_far().stdout):
            rank = {key: float(value) for key, value in re.findall(r"(\w+)=(\S+)", line)}
            assert rank["rank"] == int(prefix)
            if rank["size"] == size and (not after or rank["step"] > after[0]["step"]):
                by_step.setdefault(rank["step"], []).append(rank)
        found[:] = next((ranks for ranks in by_step.values() if len(ranks) == size), [])
        assert found or job.running, job.so_far()
        return found

    wait_until(is_complete, lambda: f"no generation of {size}: {job.so_far()}")
    return sorted(found, key=lambda rank: rank["rank"])


def pids(ranks):
    return [int(rank["pid"]) for rank in ranks]


def kill(rank, number=signal.SIGKILL):
    Process(int(rank["pid"])).signal(number)


def finish(machine, job, size):
    machine.write("go", "")
    result = job.wait().check()
    assert result.stdout.count("counted each once") == size
    job.wait_until_gone()
    return result


def late_workers(deed, founders):
    """The worker, which does `deed` first unless it is one of the job's first."""
    return sh(f"if [ $RINGRUN_WORKER -ge {founders} ]; then {deed}; fi; exec {WORKER}")


def workers_on(job, host):
    return sum(host.runs(each) for each in job.workers())


def list_hosts(machine, text):
    machine.write("hosts.new", text).rename(machine.directory / "hosts")


DISCOVER = "--host-discovery-script 'cat hosts'"


def test_survivors_go_on_at_once_and_take_the_replacement_in_later(local):
    flags = "-np 3 --min-np 2 --output-filename logs --summary-json summary.json --traffic"
    command = late_workers("until [ -e ready ]; do sleep 0.01; done", 3)
    job = local.launch(f"{flags} --timeline-filename timeline.json", *command)
    first = generation(job, 3)
    kill(first[0])
    second = generation(job, 2, first)
    assert pids(second) == pids(first)[1:]
    local.write("ready", "")
    third = generation(job, 3, second)
    assert pids(third)[:2] == pids(second)
    assert [rank["local"] for rank in third] == [1, 2, 0]
    job.signal(signal.SIGQUIT)
    job.wait_for("hang report")
    result = finish(local, job, 3)

    assert_mentions(result.messages, "rank 0 on localhost .* SIGKILL", "shared memory")
    for rank, lines in result.by_rank().items():
        log = (local.directory / f"logs/rank.{rank}/stdout").read_text()
        assert log == "".join(f"[{rank}]<stdout>:{line}\n" for line in lines)
    summary = json.loads((local.directory / "summary.json").read_text())
    assert [rank["status"] for rank in summary["ranks"]] == [0, 0, 0]
    failed, shrunk = summary["earlier_generations"]
    assert [rank["status"] for rank in failed["ranks"]] == [KILLED, None, None]
    assert (failed["root_cause"]["rank"], shrunk["root_cause"], len(shrunk["ranks"])) == (
        0,
        None,
        2,
    )
    events = json.loads((local.directory / "timeline.json").read_text())
    assert len({event["pid"] for event in events if event.get("ph") == "X"}) >= 2 + 2 + 3


@pytest.mark.parametrize("mode", ["plain", "sets"])
def test_the_state_outlives_every_worker_that_began_it(local, mode):
    job = local.launch("-np 2 --min-np 2", WORKER, mode)
    ranks = first = generation(job, 2)
    for _ in range(5):
        kill(ranks[0])
        ranks = generation(job, 2, ranks)
    assert not set(pids(ranks)) & set(pids(first))
    finish(local, job, 2)


def test_newcomers_never_go_on_alone(local):
    job = local.launch("-np 2 --min-np 1", *late_workers(f"exec sleep {NEVER}", 2))
    first = generation(job, 2)
    kill(first[0])
    kill(generation(job, 1, first)[0])
    assert_mentions(last_words(job.wait().check(KILLED)), "no worker that holds the job's state")
    job.wait_until_gone()


def test_a_worker_that_dies_before_it_joins_is_replaced(local):
    job = local.launch("-np 2 --min-np 2", *sh(f"[ $RINGRUN_WORKER = 0 ] && exit 3; exec {WORKER}"))
    generation(job, 2)
    finish(local, job, 2)


def test_replacements_that_keep_failing_end_only_a_job_that_needs_them(local):
    job = local.launch("-np 2 --min-np 2", *late_workers("echo broken >&2; exit 5", 2))
    kill(generation(job, 2)[1])
    assert_mentions(last_words(job.wait().check(5)), "broken", "workers keep failing")

    job = local.launch("-np 2 --min-np 1", *late_workers("exit 5", 2))
    kill(generation(job, 2)[1])
    job.wait_for("localhost gets no new workers")
    finish(local, job, 1)


def test_the_reset_limit_does_not_count_the_return_to_full_size(local):
    job = local.launch("-np 2 --min-np 1 --reset-limit 1", WORKER)
    first = generation(job, 2)
    kill(first[1])
    kill(generation(job, 2, first)[1])
    assert "--reset-limit of 1" in last_words(job.wait().check(KILLED))


def test_a_rank_can_abandon_the_job(local):
    result = local.ringrun("-np 3 --min-np 1", WORKER, "abandon").check(9)
    assert_mentions(result.messages, "my last words", "rank 1 on localhost abandoned the job")
    assert "generation 1" not in result.messages


def test_a_stalled_rank_is_replaced(local):
    stall = "--stall-check-warning-time-seconds 1 --stall-check-shutdown-time-seconds 1"
    job = local.launch(f"-np 2 --min-np 2 {stall}", WORKER)
    first = generation(job, 2)
    kill(first[1], signal.SIGSTOP)
    assert pids(generation(job, 2, first))[0] == pids(first)[0]
    assert "rank 1 on localhost stalled the job" in finish(local, job, 2).messages


def test_a_program_that_does_not_rejoin_ends_as_in_any_job(local):
    assert local.ringrun("-np 2 --min-np 1", "printenv", "RANK").check().answers == ["0", "1"]
    command = sh(f"[ $RANK = 1 ] && exit 3; exec sleep {NEVER}")
    result = local.ringrun("-np 2 --min-np 1 --start-timeout 2", *command).check(3)
    assert "rank 1 on localhost exited with status 3" in last_words(result)


def test_ranks_that_meet_through_pmi_keep_their_number(local):
    script = f"""
        echo cmd=barrier_in >&$PMI_FD; read -r answer <&$PMI_FD
        [ $PMI_RANK = 1 ] && exit 3; exec sleep {NEVER}"""
    result = local.ringrun("-np 2 --min-np 1", "bash", "-c", script).check(3)
    assert "keeps its size" in result.messages


def test_a_signal_reaches_workers_that_wait_for_slots(local):
    job = local.launch("-np 2 --min-np 2", *late_workers(f"echo up; exec sleep {NEVER}", 2))
    kill(generation(job, 2)[0])
    job.wait_for("up").signal(signal.SIGTERM)
    job.wait().check(128 + signal.SIGTERM)
    job.wait_until_gone()


def test_a_survivor_outlives_a_generation_that_fails_before_it_has_joined(cluster):
    command = late_workers("echo up; until [ -e ready ]; do sleep 0.01; done", 2)
    job = cluster.head.launch("-H node1,node2 --min-np 2", *command)
    first = generation(job, 2)
    (survivor,) = job.workers(0)
    job.workers(1)[0].signal()
    job.wait_for("up")
    survivor.signal(signal.SIGSTOP)
    cluster.head.write("ready", "")
    job.wait_for("generation 1").workers(1)[0].signal()
    job.wait_for("SIGKILL", 2)
    survivor.signal(signal.SIGCONT)
    assert pids(generation(job, 2, first))[0] == pids(first)[0]
    finish(cluster.head, job, 2)


def test_one_host_leaves_and_then_another_joins(make_cluster):
    cluster = make_cluster(3)
    list_hosts(cluster.head, "node1\nnode2\n")
    job = cluster.head.launch(f"--min-np 2 {DISCOVER}", WORKER)
    first = generation(job, 2)
    list_hosts(cluster.head, "node1\n")
    job.wait_for("[1]<stdout>:dismissed")
    list_hosts(cluster.head, "node3:2\nnode1\n")
    last = generation(job, 3, first)
    assert pids(last)[0] == pids(first)[0]
    assert workers_on(job, cluster["node3"]) == 2
    wait_until(lambda: not agents(job, cluster["node2"]), "node2 keeps its agent")
    finish(cluster.head, job, 3)


def test_the_state_moves_when_every_host_is_exchanged(cluster):
    list_hosts(cluster.head, "localhost\n")
    job = cluster.head.launch(f"--max-np 1 {DISCOVER}", WORKER)
    first = generation(job, 1)
    list_hosts(cluster.head, "node2\n")
    handover = generation(job, 2, first)
    generation(job, 1, handover)
    job.wait_for("dismissed")
    assert workers_on(job, cluster["node2"]) == 1
    finish(cluster.head, job, 1)


def test_every_host_may_be_exchanged_before_the_first_commit(cluster):
    list_hosts(cluster.head, "node1:2\n")
    hold = "[ $(hostname) = node2 ] || { echo up; until [ -e ready ]; do sleep 0.01; done; }"
    job = cluster.head.launch(f"-np 2 --max-np 2 {DISCOVER} --verbose", *late_workers(hold, 0))
    job.wait_for(">:up", 2)
    list_hosts(cluster.head, "node2:2\n")
    job.wait_for("node2 takes data")
    cluster.head.write("ready", "")
    assert [rank["step"] for rank in generation(job, 2)] == [0, 0]
    wait_until(lambda: not agents(job, cluster["node1"]), "node1 keeps its agent")
    assert workers_on(job, cluster["node2"]) == 2
    finish(cluster.head, job, 2)


def test_lost_hosts_are_replaced_from_the_list_until_too_few_are_left(make_cluster):
    cluster = make_cluster(4)
    cluster["node3"].sshds[22].stop()
    flags = f"-H {cluster.host_list()} --min-np 2 --max-np 2 --heartbeat-timeout 1.5"
    job = cluster.head.launch(flags, WORKER)
    first = generation(job, 2)
    cluster["node1"].firewall("input", "drop")
    second = generation(job, 2, first)
    assert pids(second)[0] == pids(first)[1]
    assert workers_on(job, cluster["node4"]) == 1
    agents(job, cluster["node4"])[0].signal(signal.SIGTERM)
    result = job.wait().check(COULD_NOT_START)
    assert_mentions(result.messages, "lost node1", "cannot start on node3")
    assert_mentions(last_words(result), "lost node4", "no slots for 1 of the 2 ranks")
    job.wait_until_gone()


def test_a_lost_host_is_tried_again_after_its_cooldown(cluster):
    # The workers then reach the launcher through their agents.
    cluster.head.firewall("input", "tcp flags & (syn | ack) == syn reject with tcp reset")
    job = cluster.head.launch("-H node1,node2 --min-np 1 --blacklist-cooldown-range 1 1", WORKER)
    first = generation(job, 2)
    agents(job, cluster["node1"])[0].signal()
    generation(job, 2, generation(job, 1, first))
    assert workers_on(job, cluster["node1"]) == 1
    finish(cluster.head, job, 2)


def test_a_bad_script_does_not_take_the_job_down(local):
    script = f"""
        echo >>runs
        case $(wc -l <runs) in
            1) echo localhost:2;;
            2) echo 'no cloud today' >&2; exit 1;;
            3) echo '<html>Bad Gateway</html>';;
            4) sleep {NEVER};;
            *) echo localhost:3;;
        esac"""
    local.write("find", script)
    job = local.launch("--host-discovery-script 'sh find' --start-timeout 2", WORKER)
    first = generation(job, 2)
    assert pids(generation(job, 3, first))[:2] == pids(first)
    messages = finish(local, job, 3).messages
    assert_mentions(
        messages, "no cloud today", "did not print lines", "did not end", "generation 1"
    )
    assert "generation 2" not in messages


def test_slots_are_awaited_only_for_the_elastic_timeout(local):
    flags = "-np 2 --host-discovery-script 'echo localhost' --elastic-timeout 0.2"
    result = local.ringrun(flags, "touch", "ran").check(COULD_NOT_START)
    assert_mentions(result.stderr, "--elastic-timeout of 0.2 s", "2 slots to start, with 1")


def test_a_dry_run_shows_the_size_to_start_with(local):
    list_hosts(local, "\ufeffa:2\r\n\r\n# spot\r\nb\r\nc:0\r\nd\r\n")
    result = local.ringrun(f"--dry-run --json -np 2 --max-np 6 --slots-per-host 3 {DISCOVER}")
    assert "".join(rank["host"] for rank in json.loads(result.check().stdout)["ranks"]) == "aabbbd"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--min-np 1 --mpi", "--mpi fixes the ranks"),
        ("--min-np 1 --tf-config", "--tf-config fixes the ranks"),
        ("--min-np 1 --max-restarts 1", "a restart would drop the state"),
        ("--min-np 1 --nnodes 2 --node-rank 0 --rendezvous localhost:1", "cannot change its nodes"),
        ("--min-np 3 -np 2", "is more than"),
        ("--max-restarts 1 --mpi", "excludes --max-restarts"),
        ("--max-restarts 1 --fatal-statuses 0", "from 1 to 255"),
        ("--host-discovery-script yes", "more than 16 MiB"),
    ],
)
def test_what_cannot_work_is_refused(local, flags, cause):
    result = local.ringrun(flags, "true", env={"RINGRUN_SECRET": "s" * 32}).check(USAGE)
    assert cause in result.stderr


def test_the_example_finds_its_line_in_spite_of_a_death(local):
    job = local.launch("-np 3 --min-np 2", program("elastic_fit"), "300").wait_for("at step 0", 3)
    job.workers(0)[0].signal()
    assert job.wait().check().by_rank()[0][-1] == "y = 3.00 x -2.00"
