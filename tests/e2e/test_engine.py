"""Named operations and stall reports in real processes."""

import re
import signal

import pytest
from workers import ABORTED, FAILED, INVALID_ARGUMENT, SANITIZED

from tests.testbed import program

WARN = "--stall-check-warning-time-seconds 1"
SHUT_DOWN = f"{WARN} --stall-check-shutdown-time-seconds 1"


@pytest.fixture
def start(spread):
    return lambda ranks, flags, *scenario: spread(ranks, flags, program("engine_worker"), *scenario)


def reports(result):
    return re.findall(r"ringrun: stalled after \d+ s: (.*)", result.stderr)


@pytest.mark.parametrize(
    ("scenario", "report"),
    [
        ("late-for-call", "barrier waits for rank 1"),
        ("late-for-names", "allreduce 'grad0', like at least 2 more, waits for rank 1"),
    ],
)
def test_a_rank_that_is_busy_elsewhere_is_reported_once_and_nothing_is_killed(
    start, scenario, report
):
    job = start(4, "--stall-check-warning-time-seconds 2", scenario, 3800)
    assert reports(job.wait_for("done", 4).wait().check()) == [report]


def test_a_rank_that_has_not_called_init_is_reported(local):
    late = f'[ "$RINGRUN_RANK" = 1 ] && sleep 100; exec {program("engine_worker")} late-for-call'
    result = local.ringrun(f"-np 3 {SHUT_DOWN}", "sh", "-c", late).check(ABORTED)
    assert reports(result)[:2] == [
        "barrier waits for rank 1",
        "no answer from rank 1: stopped, cut off or not yet in ringrun_init",
    ]


def test_the_shutdown_time_ends_the_job_and_names_the_late_rank_as_the_cause(start):
    result = start(3, SHUT_DOWN, "late-for-names", 100_000).wait().check(ABORTED)
    cause = result.messages.splitlines()[-1]
    assert re.match(r"ringrun: rank 1 on \S+ stalled the job: .*'grad0'", cause), cause


def test_a_frozen_rank_is_the_cause_rather_than_those_that_it_holds_up(spread):
    job = spread(4, f"{SHUT_DOWN} --grace-period 0", program("runtime_worker"), "loop", 100_000)
    job.wait_for("looping", 4).workers(2)[0].signal(signal.SIGSTOP)
    assert "ringrun: rank 2 on " in job.wait().check(ABORTED).messages.splitlines()[-1]


def test_ranks_that_wait_for_different_names_are_both_reported(local):
    job = local.launch(f"-np 3 {WARN}", program("engine_worker"), "crossed-names")
    job.wait_for("allreduce 'grad0' waits for rank 1")
    job.wait_for("allreduce 'typo0' waits for ranks 0, 2").signal(signal.SIGTERM)
    job.wait()


@pytest.mark.parametrize(
    ("flags", "scenario"), [("--no-stall-check", "late-for-call"), ("", "join-beside-training")]
)
def test_no_report_when_the_check_is_off_or_a_rank_has_joined(local, flags, scenario):
    result = local.ringrun(f"-np 2 {SHUT_DOWN} {flags}", program("engine_worker"), scenario, 2500)
    assert not reports(result.check())


def test_a_join_that_nobody_serves_is_reported_once_but_never_ends_the_job(local):
    flags = "--stall-check-warning-time-seconds 2 --stall-check-shutdown-time-seconds 2"
    result = local.ringrun(f"-np 3 {flags}", program("engine_worker"), "join-early", 3400)
    assert reports(result.check()) == ["join waits for rank 1"]


def test_idle_and_waiting_ranks_sleep(start):
    """Each phase lasts 500 ms, in which a cycle of even 10 ms would wake a rank 50 times."""
    for lines in start(3, "", "sleepy", 500).wait().check().by_rank().values():
        assert len(lines) == 3
        for line in lines:
            wakes, milliseconds = map(int, line.split())
            assert wakes < 40, lines
            assert milliseconds < 30, lines


def test_a_killed_rank_fails_every_pending_handle(start):
    job = start(4, "", "pending").wait_for("pending", 4)
    job.workers(2)[0].signal(signal.SIGKILL)
    lines = job.wait().check(128 + signal.SIGKILL).by_rank()
    for survivor in (0, 1, 3):
        assert [f"{ABORTED} rank 2 on " in line for line in lines[survivor][1:]] == [True] * 3


def test_a_forked_child_harms_no_pending_operation(start):
    refusal = f"{INVALID_ARGUMENT} a forked child cannot use its parent's communicator"
    answers = start(3, "", "fork").wait().check().answers
    assert answers == [f"{refusal}\n{refusal}\nchild's status 0"] * 3


def test_a_forked_child_can_fuse_on_a_communicator_of_its_own(local):
    result = local.ringrun("-np 2", program("engine_worker"), "child-alone")
    assert result.check().answers == ["2.000000\n1.000000"] * 2


def test_the_mean_of_halves_is_right_although_their_sum_overflows(start):
    lines = start(4, "", "largest-halves").wait().check().by_rank()
    assert list(lines.values()) == [[str(0x7BFF)] * 3] * 4


@pytest.mark.skipif(SANITIZED, reason="a sanitizer's memory would be counted")
def test_fusion_stays_under_16_mib_whatever_the_threshold(start):
    growth_in_kib = start(4, "--fusion-threshold-mb 1024", "memory").wait().check().answers
    assert max(map(int, growth_in_kib)) < 16 << 10


@pytest.mark.skipif(SANITIZED, reason="a sanitizer's memory would be counted")
def test_a_rank_that_has_joined_needs_few_zeros(local):
    lines = local.ringrun("-np 2", program("engine_worker"), "joined-memory").check().by_rank()
    assert int(lines[1][0]) < 16 << 10


def test_nonsense_in_a_variable_is_refused_by_name(local):
    result = local.run(program("engine_worker"), "pending", env={"HOROVOD_FUSION_THRESHOLD": "1G"})
    assert "HOROVOD_FUSION_THRESHOLD is '1G'" in result.check(FAILED).stdout
