"""libringrun in real processes, on one host and across hosts."""

import os
import signal
from pathlib import Path

import pytest
from workers import ABORTED, INVALID_ARGUMENT, MISMATCH, SANITIZED

from tests.testbed import program, wait_until


@pytest.fixture
def start(spread):
    return lambda ranks, *scenario: spread(ranks, "", program("runtime_worker"), *scenario)


def test_a_program_with_no_launcher_is_rank_0_of_1(local):
    batch_script = {"SLURM_PROCID": 0, "SLURM_NTASKS": 4}
    result = local.run(program("one_allreduce"), env=batch_script).check()
    assert result.stdout == "rank 0/1 local 0/1 cross 0/1 sum 0\n"


def test_ranks_know_their_places_on_uneven_hosts(make_cluster):
    head = make_cluster(3, decoys=True).head
    result = head.ringrun("-np 5 -H node1:2,node2:1,node3:2", program("one_allreduce")).check()
    assert result.answers == [
        "rank 0/5 local 0/2 cross 0/3 sum 10",
        "rank 1/5 local 1/2 cross 0/2 sum 10",
        "rank 2/5 local 0/1 cross 1/3 sum 10",
        "rank 3/5 local 0/2 cross 2/3 sum 10",
        "rank 4/5 local 1/2 cross 1/2 sum 10",
    ]


def test_many_ranks_on_few_cores(local):
    answers = local.ringrun("-np 64", program("one_allreduce")).check().answers
    assert [answer.split()[-1] for answer in answers] == ["2016"] * 64


def test_a_mismatch_shows_both_shapes_on_every_rank_and_is_survived(start):
    report = (
        f"{MISMATCH} the ranks made different calls: rank 0: allreduce of 8 float32 (sum); "
        "ranks 1-2: allreduce of 4 float32 (sum)"
    )
    assert start(3, "mismatch").wait().check().answers == [f"{report}\nrecovered"] * 3


def test_misuse_is_refused(local):
    lines = local.ringrun("-np 2", program("runtime_worker"), "misuse").check().by_rank()
    assert lines[0] == [
        f"{INVALID_ARGUMENT} allreduce: the input has 4 elements but the output has 3",
        f"{INVALID_ARGUMENT} the communicator is null; get one from ringrun_init",
        f"{INVALID_ARGUMENT} ringrun_init needs a place for the communicator",
    ]
    assert "rank 0: a call that was refused there; rank 1: allreduce of 4 int32" in lines[1][0]


@pytest.mark.parametrize("batches", [0, 3])
def test_a_rank_that_exits_early_is_named(start, batches):
    lines = start(3, "exit-early", batches).wait().check(ABORTED).by_rank()
    assert list(lines) == [0, 2]
    assert all("rank 1 on " in said[0] for said in lines.values()), lines


@pytest.mark.parametrize(("victim", "count"), [(0, 2), (3, 2), (2, 1_000_000)])
def test_a_killed_rank_is_named_by_every_survivor_and_leaves_no_file(start, victim, count):
    files_before = set(os.listdir("/dev/shm"))
    job = start(4, "loop", count).wait_for("looping", 4)
    job.workers(victim)[0].signal(signal.SIGKILL)
    lines = job.wait().check(128 + signal.SIGKILL).by_rank()
    for survivor in set(range(4)) - {victim}:
        assert f"rank {victim} on " in lines[survivor][-1], lines
    assert set(os.listdir("/dev/shm")) <= files_before


@pytest.mark.parametrize(
    ("victim", "call"),
    [
        (0, "allreduce 3000000"),
        (1, "allreduce 3000000 shared"),
        (2, "broadcast 3000000"),
        (3, "allgather 3000000"),
        (4, "reducescatter 3000000"),
        (2, "alltoall 3000000"),
        (3, "alltoall 40"),
        (1, "adasum 3000000"),
        (4, "barrier"),
    ],
)
def test_a_frozen_rank_is_awaited_asleep_and_a_killed_one_is_named(spread, victim, call):
    job = spread(5, "", program("collective_loop"), *call.split()).wait_for("right", 5)
    (frozen,) = job.workers(victim)
    others = set(job.workers()) - {frozen}
    frozen.signal(signal.SIGSTOP)
    wait_until(lambda: all(each.status("State") == "S" for each in others), "they keep polling")
    assert job.running

    passes = job.so_far().stdout.count("right")
    frozen.signal(signal.SIGCONT)
    job.wait_for("right", passes + 10)

    frozen.signal(signal.SIGKILL)
    lines = job.wait().check(128 + signal.SIGKILL).by_rank()
    for survivor in set(range(5)) - {victim}:
        assert f"rank {victim} on " in lines[survivor][-1], lines


def test_idle_and_waiting_ranks_use_no_processor_time(start):
    """They are idle for 300 ms, and wait as long again."""
    assert all(int(used) < 30 for used in start(3, "idle", 300).wait().check().answers)


def test_a_forked_child_harms_nothing(start):
    refusal = f"{INVALID_ARGUMENT} a forked child cannot use its parent's communicator"
    assert start(3, "fork").wait().check().answers == [f"{refusal}\nchild's status 0"] * 3


def test_ranks_can_finalize_and_join_again(start):
    assert start(3, "rejoin", 5).wait().check().answers == ["rejoined"] * 3


@pytest.mark.skipif(SANITIZED, reason="a sanitizer's memory would be counted")
def test_the_runtime_needs_under_16_mib_whatever_the_message(start):
    growth_in_kib = start(8, "large", 64 << 20).wait().check().answers
    assert max(map(int, growth_in_kib)) < 16 << 10


@pytest.mark.skipif(SANITIZED, reason="too slow under a sanitizer")
def test_a_count_over_2_to_the_31(start):
    available_kib = int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0])
    if available_kib < 6 << 20:
        pytest.skip("needs 6 GiB of free memory")
    assert len(start(2, "large", 2**31 + 4099).wait(120).check().answers) == 2


@pytest.mark.skipif(SANITIZED, reason="a sanitizer's memory would be counted")
def test_the_other_collectives_need_under_16_mib_too(start):
    growth_in_kib = start(5, "each", 2 << 20).wait().check().answers
    assert max(map(int, growth_in_kib)) < 16 << 10


def test_shared_buffers_survive_a_forked_child_and_the_communicator(start):
    refusal = "a forked child cannot allocate shared buffers; use ordinary memory"
    assert start(3, "shared").wait().check().answers == [f"{INVALID_ARGUMENT} {refusal}\n3"] * 3


def test_a_message_larger_than_dev_shm(cluster):
    cluster["node1"].sh("mount -t tmpfs -o size=64k tmpfs /dev/shm")
    result = cluster.head.ringrun("-np 2 -H node1:2", program("runtime_worker"), "large", 8 << 20)
    assert len(result.check().answers) == 2


def test_removing_a_set_that_another_rank_still_uses_is_an_error(start):
    lines = start(2, "remove-set").wait().check().by_rank()
    assert lines[0][0].startswith(f"{ABORTED} rank 1 on ")


def test_finalize_ends_another_threads_call(start):
    (answer,) = start(2, "finalize-in-call", 500).wait().check().answers
    assert answer.startswith(f"{ABORTED} rank 0 on ")
    assert "pending at finalize" in answer
