"""Elastic training through the Python package."""

import re

import pytest

from tests.testbed import ROOT
from tests.testbed.environments import WITH_ALIAS, python_in

SCRIPTS = ROOT / "tests/python"


def count(machine, flags, before_commit="pass"):
    command = python_in("numpy"), SCRIPTS / "elastic_counter.py", before_commit
    return machine.launch(f"--grace-period 1 {flags}", *command, env=WITH_ALIAS)


def finish(machine, job):
    """The sizes of all committed steps, and the process whose first state survived."""
    machine.write("stop", "")
    result = job.wait().check()
    [(origin, sizes)] = set(re.findall(r"origin (\d+) sizes \[(.*)\]", result.stdout))
    assert f"pid {origin} is 0 of" in result.stdout
    return [int(size) for size in sizes.split(", ")]


def discovery(machine, hosts):
    machine.write("hosts.new", hosts).replace(machine.directory / "hosts")
    return "--host-discovery-script 'cat hosts'"


def test_a_job_of_fixed_size_runs_the_same_code(local):
    job = count(local, "-np 2", "step == 3 and print('three')").wait_for("three", 2)
    assert set(finish(local, job)) == {2}


def test_a_crashed_rank_0_is_replaced_and_the_survivors_keep_their_state(local):
    crash = "rr.rank() == 0 and step == 5 and once('crashed') and os.kill(os.getpid(), 9)"
    job = count(local, f"-np 3 --min-np 3 {discovery(local, 'localhost:3')}", crash)
    job.wait_for("of 3 at", 6)
    stdout = job.so_far().stdout
    assert len(set(re.findall(r"pid (\d+)", stdout))) == 4
    assert stdout.count("reset") >= 2
    # A survivor may hear of the crash before it commits step 5.
    assert re.findall(r"at (\d+)", stdout)[3:6] in (["5"] * 3, ["4"] * 3)
    assert set(finish(local, job)) == {3}


def test_the_state_comes_from_the_rank_with_the_latest_commit(local):
    # Rank 0 fails after the step's last collective, so that only the others commit it.
    failure = """
if step == 5 and rr.rank() == 0 and once("failed"):
    while not Path("saved").exists(): time.sleep(0.01)
    raise rr.InternalError
if step == 5 and rr.rank() == 1:
    state.save = lambda state=state: type(state).save(state) or Path("saved").touch()
"""
    job = count(local, f"-np 2 --min-np 2 {discovery(local, 'localhost:2')}", failure)
    job.wait_for("of 2 at", 4)
    assert re.findall(r"at (\d+)", job.so_far().stdout) == ["0", "0", "5", "5"]
    finish(local, job)


def test_a_rank_that_was_in_join_catches_up_with_the_commit_number(local):
    # Rank 1 misses three commits. After rank 0's death, it is the only one to hold the state.
    uneven = """
if step == 2:
    for _ in range(3 * (rr.rank() == 0)): state.commit()
    rr.join()
if step == 4 and rr.rank() == 0 and once("crashed"): os.kill(os.getpid(), 9)
if step in (3, 5): print("commits ahead of steps:", state.commit_number - (step - 1))
"""
    job = count(local, "-np 2 --min-np 2", uneven).wait_for("commits ahead", 4)
    assert set(re.findall(r"steps: (.*)", job.so_far().stdout)) == {"3"}
    assert set(finish(local, job)) == {2}


def test_a_host_leaves_and_another_joins(make_cluster):
    head = make_cluster(3).head
    job = count(head, "-np 3 --min-np 2 " + discovery(head, "node1:2\nnode2:1"))
    job.wait_for("of 3 at", 3)
    discovery(head, "node1:2")
    job.wait_for("of 2 at", 2)
    discovery(head, "node1:2\nnode3:2")
    job.wait_for("of 4 at", 4)
    sizes = finish(head, job)
    assert sizes == sorted(sizes, key=[3, 2, 4].index)
    assert {3, 2} <= set(sizes)


def test_a_mismatch_ends_the_job(local):
    mismatch = "step == 3 and rr.allreduce([1.0] * (rr.rank() + 1))"
    result = count(local, f"-np 2 --min-np 1 {discovery(local, 'localhost:2')}", mismatch).wait()
    assert result.status != 0
    assert "MismatchError" in result.messages.splitlines()[-1]
    assert "reset" not in result.stdout


def test_an_error_that_always_follows_a_commit_ends_the_job(local):
    error = (
        "step == 3 and (state.sizes.pop(), state.commit(), rr.rank() == 1 and 1 / 0, rr.barrier())"
    )
    result = count(local, f"-np 2 --min-np 2 {discovery(local, 'localhost:2')}", error).wait(120)
    assert "one commit at most" in result.check(1).messages


def test_the_job_fails_when_all_who_hold_the_state_have_died(local):
    crash = "step == 5 + 3 * (rr.size() == 1) and os.kill(os.getpid(), 9)"
    result = count(local, f"-np 2 --min-np 1 {discovery(local, 'localhost:2')}", crash).wait()
    assert result.status != 0
    assert result.stdout.count(" at 0") == 2


def test_pytorch_trains_through_a_crash_as_one_process_would(local):
    flags = f"-np 3 --min-np 2 {discovery(local, 'localhost:3')}"
    command = python_in("torch"), SCRIPTS / "elastic_training.py"
    result = local.ringrun(flags, *command, env=WITH_ALIAS, timeout=240).check()
    assert result.stdout.count("matches") == 3


@pytest.mark.parametrize("backend", ["tensorflow", "torch"])
def test_keras_trains_through_a_crash_and_ends_at_a_mismatch(local, backend):
    flags = f"-np 2 --min-np 1 --grace-period 1 -x KERAS_BACKEND={backend}"
    command = python_in(backend), SCRIPTS / "elastic_keras.py"
    result = local.ringrun(flags, *command, env=WITH_ALIAS, timeout=240).check(1)
    assert result.stdout.count("matches") == 2, result
    starts = re.findall(r"starts at (.*)", result.stdout)
    assert starts == ["0 0 with 2"] * 2 + ["1 2 with 1"] + ["1 5 with 2"] * 2
    assert "MismatchError" in result.messages.splitlines()[-1]


def test_a_collective_before_the_wrapped_function_ends_the_job(local):
    code = """if True:
        import os, time, ringrun as rr
        def train(state):
            while os.environ["RINGRUN_WORKER"] != "1":
                state.commit()
                time.sleep(0.01)
            os._exit(1)
        rr.init()
        rr.allreduce(1.0)
        rr.elastic.run(train)(rr.elastic.ObjectState())
    """
    result = local.ringrun("-np 2 --min-np 1", python_in("numpy"), "-c", code, env=WITH_ALIAS)
    assert "into the wrapped function" in result.check(1).messages


def run_elastically(machine, in_step, options):
    code = f"""if True:
        import os, time, ringrun as rr
        from pathlib import Path
        ballast = os.urandom(1 << 20)
        def train(state):
            while state.sizes[-2:] != state.goal:
                if state.sizes[-1:] != [rr.size()]:
                    state.sizes.append(rr.size())
                state.commit()
                {in_step}
                time.sleep(0.01)
            return rr.rank(), state.sizes, len(ballast)
        def work(goal):
            rr.init()
            return rr.elastic.run(train)(rr.elastic.ObjectState(sizes=[], goal=goal))
        print(rr.run(work, {options}))
    """
    return machine.run(python_in("numpy"), "-c", code, env=WITH_ALIAS)


def test_run_replaces_the_worker_that_was_given_the_function(local):
    crash = "assert os.environ['RINGRUN_WORKER'] != '0', 'the first fails'"
    options = "[[1, 2]], num_proc=2, min_num_proc=1, reset_limit=3, cooldown_range=[1, 2]"
    result = run_elastically(local, f"rr.barrier(); {crash}", options).check()
    assert result.stdout == f"{[(rank, [2, 1, 2], 1 << 20) for rank in range(2)]}\n"
    assert "AssertionError: the first fails" in result.stderr


def test_run_returns_the_results_of_the_last_ranks(local):
    discovery(local, "localhost:1")
    local.write("list hosts", "#!/bin/sh\ncat hosts\n", 0o755)
    resize = (
        "Path(f'{rr.rank()}').write_text(f'localhost:{2 if 3 in state.sizes else 3}');"
        "os.rename(f'{rr.rank()}', 'hosts')"
    )
    options = "[[3, 2]], host_discovery_script=Path('list hosts'), max_np=3"
    result = run_elastically(local, resize, options)
    assert [each[0] for each in eval(result.check().stdout)] == [0, 1]


def test_run_raises_what_ends_an_elastic_job(local):
    result = run_elastically(
        local, "rr.allreduce([1.0] * (1 + rr.rank()))", "[[0]], np=2, min_np=1"
    )
    assert result.check(1).stderr.splitlines()[-1].startswith("ringrun.exceptions.MismatchError")


def test_a_failure_during_a_reset_callback_is_survived(local):
    code = """if True:
        import os, ringrun as rr
        worker = os.environ["RINGRUN_WORKER"]
        def train(state):
            state.commit()
            rr.barrier()
            worker == "2" and os._exit(1)
            rr.size() == 3 and rr.barrier()
            print("ends with", rr.size())
        def on_reset():
            worker == "1" and os._exit(1)
            rr.barrier()
        int(worker) > 2 and __import__("time").sleep(100)
        rr.init()
        state = rr.elastic.ObjectState()
        state.register_reset_callbacks([on_reset])
        rr.elastic.run(train)(state)
    """
    command = python_in("numpy"), "-c", code
    result = local.ringrun("-np 3 --min-np 1 --grace-period 1", *command, env=WITH_ALIAS)
    assert result.check().answers == ["ends with 1"]
