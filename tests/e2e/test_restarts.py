"""--max-restarts: what is started again, what is not, and what each attempt finds."""

import json
import signal

import pytest
from workers import (
    BOTH,
    LOST_HOST,
    NEVER,
    agents,
    allreduce,
    assert_mentions,
    last_words,
    python,
    sh,
)

from tests.testbed import program


def failing_until(attempt, then="true", status=7):
    """Rank 1 fails in every earlier attempt, once all ranks have spoken."""
    return sh(f"""
        n=$RINGRUN_RESTART_COUNT
        echo $n $TORCHELASTIC_RESTART_COUNT of $TORCHELASTIC_MAX_RESTARTS
        {" ".join(allreduce())} >/dev/null
        [ $n = {attempt} ] && exec {then}
        [ $RANK = 1 ] && exit {status}
        exec sleep {NEVER}""")


def test_each_attempt_has_its_own_number_logs_and_record(local):
    flags = "-np 2 --max-restarts 3 --output-filename logs --summary-json summary.json"
    result = local.ringrun(flags, *failing_until(2)).check()
    assert result.answers == ["0 0 of 3\n1 1 of 3\n2 2 of 3"] * 2
    assert_mentions(result.messages, "rank 1 on localhost exited with status 7; restart 2 of 3")
    for attempt, folder in enumerate(["", "restart.1", "restart.2"]):
        log = local.directory / "logs" / folder / "rank.1/stdout"
        assert log.read_text() == f"[1]<stdout>:{attempt} {attempt} of 3\n"
    summary = json.loads((local.directory / "summary.json").read_text())
    assert (summary["version"], summary["status"], summary["root_cause"]) == (1, 0, None)
    assert [rank["status"] for rank in summary["ranks"]] == [0, 0]
    earlier = summary["earlier_generations"]
    assert [(each["root_cause"]["rank"], each["ranks"][1]["status"]) for each in earlier] == [
        (1, 7)
    ] * 2


@pytest.mark.parametrize(
    ("flags", "status", "attempts", "reason"),
    [
        ("--max-restarts 1", 7, 2, "--max-restarts 1 is used up"),
        ("--max-restarts 5 --fatal-statuses 2,6-8", 7, 1, "listed in --fatal-statuses"),
        ("--max-restarts 5", 127, 1, "could not be run"),
    ],
)
def test_a_failure_that_is_not_retried_is_the_root_cause(local, flags, status, attempts, reason):
    result = local.ringrun(f"-np 2 {flags}", *failing_until(9, status=status)).check(status)
    assert len(result.by_rank()[1]) == attempts
    assert reason in result.messages
    assert f"rank 1 on localhost exited with status {status}" in last_words(result)


def test_a_missing_program_and_an_abandoned_job_are_not_retried(local):
    assert "restart 1" not in local.ringrun("--max-restarts 5", "./absent").check(127).stderr
    result = local.ringrun("-np 2 --max-restarts 5", program("elastic_worker"), "abandon").check(9)
    assert "restart 1" not in result.stderr
    assert "rank 1 on localhost abandoned the job: the shapes differ" in last_words(result)


def test_a_signal_ends_the_pause_before_a_restart(local):
    job = local.launch(f"-np 2 --max-restarts 5 --restart-delay {NEVER}", *failing_until(9))
    job.wait_for("restart 1 of 5").signal(signal.SIGTERM)
    assert len(job.wait().check(128 + signal.SIGTERM).by_rank()[1]) == 1
    job.wait_until_gone()


def test_nothing_of_an_attempt_is_left_when_the_next_starts(local):
    script = f"""
        [ $RINGRUN_RESTART_COUNT = 1 ] && exec test ! -e /proc/$(cat daemon)
        setsid sh -c 'trap "" TERM; echo $$ >daemon; exec sleep {NEVER}' &
        until [ -s daemon ]; do sleep 0.01; done; exit 1"""
    local.ringrun("--max-restarts 1 --grace-period 0.2 --restart-delay 0", *sh(script)).check()


def test_a_host_whose_ranks_were_done_takes_part_again_with_no_new_login(ssh_cluster):
    script = """
        echo $RINGRUN_RESTART_COUNT
        [ $RANK = 0 ] && exec touch done$RINGRUN_RESTART_COUNT
        until [ -e done$RINGRUN_RESTART_COUNT ]; do sleep 0.01; done
        sleep 0.1; [ $RINGRUN_RESTART_COUNT = 2 ]"""
    flags = f"{BOTH} --max-restarts 2 --disable-cache --restart-delay 0"
    assert ssh_cluster.head.ringrun(flags, *sh(script)).check().answers == ["0\n1\n2"] * 2
    assert ssh_cluster.logins() == 2


def test_a_restart_does_not_drain_stdin(local):
    lines = 2_000_000
    script = "[ $RINGRUN_RESTART_COUNT = 0 ] && exit 1; wc -l"
    command = f"seq {lines} | ringrun --stdin --max-restarts 1 --restart-delay 0.5 --no-prefix"
    assert int(local.sh(f"{command} sh -c '{script}'")) > lines * 0.9


def test_spare_hosts_take_the_place_of_lost_ones(make_cluster):
    cluster = make_cluster(4)
    cluster["node3"].sshds[22].stop()
    script = f"{' '.join(allreduce())} >/dev/null && echo on $(hostname) && exec sleep {NEVER}"
    job = cluster.head.launch(f"-np 2 -H {cluster.host_list()} --max-restarts 5", *sh(script))
    job.wait_for("<stdout>:on node", 2)
    assert cluster.logins() == 2
    agents(job, cluster["node1"])[0].signal()
    job.wait_for("<stdout>:on node", 4)
    agents(job, cluster["node2"])[0].signal()
    result = job.wait().check(LOST_HOST)
    assert result.answers == ["on node1\non node4", "on node2\non node2"]
    assert_mentions(result.messages, "cannot start on node3", "no spare host", "lost node2")
    assert "restart 2" not in result.messages
    job.wait_until_gone()


def test_the_ranks_of_several_launchers_restart_together(cluster):
    flags = "--nnodes 2 --rendezvous node1:29400 --max-restarts 1 --node-rank"
    jobs = [
        node.launch(f"{flags} {rank}", *failing_until(1), env={"RINGRUN_SECRET": "s" * 32})
        for rank, node in enumerate(cluster.nodes)
    ]
    assert jobs[0].wait().check().answers == ["0 0 of 1\n1 1 of 1"] * 2
    jobs[1].wait().check()


def test_each_attempt_has_a_pmi_store_of_its_own(local):
    script = """
        ask() { echo "$1" >&$PMI_FD; read -r answer <&$PMI_FD; }
        ask cmd=get_my_kvsname; name=${answer##*kvsname=}; name=${name%% *}
        ask "cmd=put kvsname=$name key=k$RINGRUN_RESTART_COUNT value=found"
        ask cmd=barrier_in
        ask "cmd=get kvsname=$name key=k0"; [[ $answer = *value=found* ]] && echo yes || echo no
        ask cmd=barrier_in
        [ $RINGRUN_RESTART_COUNT = 1 ]"""
    result = local.ringrun("-np 2 --max-restarts 1", "bash", "-c", script).check()
    assert result.stdout.count("yes") >= 1
    assert [lines[-1] for lines in result.by_rank().values()] == ["no", "no"]


def test_tf_config_follows_a_spare_host_and_has_ports_that_work(make_cluster):
    cluster = make_cluster(3)
    code = f"""
        import json, socket
        config = json.loads(os.environ["TF_CONFIG"])
        workers = [each.split(":") for each in config["cluster"]["worker"]]
        own = config["task"]["index"]
        server = socket.create_server(("", int(workers[own][1])))
        while (peer := socket.socket()).connect_ex((workers[1 - own][0], int(workers[1 - own][1]))):
            time.sleep(0.01)
        caller = server.accept()
        print(own, "met", *(address for address, _ in workers))
        time.sleep({NEVER} * (os.environ["RINGRUN_RESTART_COUNT"] == "0"))"""
    flags = f"-np 2 -H {cluster.host_list()} --tf-config --max-restarts 1"
    job = cluster.head.launch(flags, *python(code)).wait_for("met", 2)
    agents(job, cluster["node1"])[0].signal()
    first, second, spare = (node.address for node in cluster.nodes)
    assert job.wait().check().answers == [
        f"{rank} met {first} {second}\n{rank} met {spare} {second}" for rank in range(2)
    ]
