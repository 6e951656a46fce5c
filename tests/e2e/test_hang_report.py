"""Hang reports on Ctrl-\\, on a timeout and on a stall."""

import re
import signal

from terminal import Terminal
from test_other_launchers import OPEN_MPI, installed
from test_timeline import FOREVER, worker
from workers import ABORTED, NEVER, TIMED_OUT, UNTIL_GO, sh

from tests.testbed import wait_until

TITLE = "ringrun: hang report on "


def reports(text):
    """The lines of each report, without the seconds and the kernel's names for a sleep."""
    found = re.findall(rf"{TITLE}.*\n((?:  .*\n?)+)", text)
    plain = [re.sub(r"(under )?\d+ s in", "N s in", each) for each in found]
    return [
        [re.sub(r"asleep in [\w.]+", "asleep", line[2:]) for line in each.splitlines()]
        for each in plain
    ]


def ask_until(job, *lines):
    """Asks for reports until the ranks have come far enough for one that has these lines."""

    def has_lines():
        count = len(reports(job.so_far().messages))
        job.signal(signal.SIGQUIT)
        report = reports(job.wait_for(TITLE, count + 1).so_far().messages)[-1]
        return all(any(re.fullmatch(line, shown) for shown in report) for line in lines)

    wait_until(has_lines, lambda: f"no report has {lines}: {job.so_far()}")
    return reports(job.so_far().messages)[-1]


def test_ranks_that_wait_are_told_from_those_that_never_come(cluster):
    script = f"barrier say:up 1@{FOREVER} 4@{FOREVER} many:grad:3:10 wait"
    job = cluster.head.launch("-H node1:3,node2:2", *worker(script)).wait_for("up", 5)
    expected = [
        "ranks 0, 2-3 have waited N s in allreduce 'grad0' and 2 more; ranks 1, 4 have not arrived",
        "ranks 1, 4 on node1, node2: in no operation; 'trace_worker' is asleep",
        "ranks 0, 2-3 on node1, node2: waiting",
    ]
    assert ask_until(job, *expected) == expected


def test_process_sets_joins_and_crossed_names(local):
    script = "set:0:1 say:up 0@run:weight:1 1@run:wieght:1 2@join"
    job = local.launch("-np 3", *worker(script)).wait_for("up", 3)
    ask_until(
        job,
        "rank 0 has waited N s in allreduce 'weight' of process set 1; rank 1 has not arrived",
        "rank 1 has waited N s in allreduce 'wieght' of process set 1; rank 0 has not arrived",
        "rank 2 has waited N s in join; ranks 0-1 have not arrived",
    )


def test_frozen_absent_and_exited_ranks(local):
    choose = f'case $RINGRUN_RANK in 2) sleep {NEVER}; exit;; 3) exit;; esac; exec "$@"'
    script = f"say:up 1@raise:{signal.SIGSTOP:d} 0@{FOREVER}"
    job = local.launch("-np 4 --grace-period 0", *sh(choose), "sh", *worker(script))
    ask_until(
        job.wait_for("up", 2),
        r"rank 1 on \S+: no answer; 'trace_worker' is stopped by a signal",
        r"rank 2 on \S+: ringrun_init not called; 'sh' is asleep, 'sleep' is asleep",
        r"rank 3 on \S+: exited",
    )


def test_asking_does_not_disturb_a_busy_job(spread, sandbox):
    job = spread(3, "", *worker("say:up loop:go say:done")).wait_for("up", 3)
    for count in range(1, 6):
        job.signal(signal.SIGQUIT)
        job.wait_for(TITLE, count)
    (sandbox.folder("work") / "go").touch()
    assert job.wait().check().answers == ["up\ndone"] * 3
    assert "no answer" not in job.so_far().messages


def test_the_key_on_a_terminal_reaches_only_the_launcher(local):
    terminal = Terminal(local)
    terminal.ringrun("-np 2", *UNTIL_GO)
    terminal.wait_for(":up", 2)
    terminal.type("\x1c")
    terminal.wait_for("ringrun_init not called")
    local.write("go", "")
    terminal.wait_for(":done", 2)
    assert terminal.status() == 0
    terminal.close()


def test_a_timeout_reports_before_it_ends_the_ranks(local):
    result = local.ringrun("-np 2 --timeout 3", *worker(f"1@{FOREVER} barrier")).check(TIMED_OUT)
    assert f"{TITLE}--timeout" in result.messages
    assert re.search(r"rank 0 has waited .* s in barrier; rank 1 has not arrived", result.messages)
    assert "longer than its --timeout" in result.messages.splitlines()[-1]


def test_a_lasting_stall_is_reported_once_and_before_the_shutdown(local):
    flags = "--stall-check-warning-time-seconds 1 --stall-check-shutdown-time-seconds 3"
    result = local.ringrun(f"-np 3 {flags}", *worker(f"2@{FOREVER} run:w:1")).check(ABORTED)
    assert result.stderr.count("stalled after") > 1
    (report,) = reports(result.messages)
    assert report[0] == "ranks 0-1 have waited N s in allreduce 'w'; rank 2 has not arrived"


def test_a_later_stall_has_a_report_of_its_own_however_like_the_first(local):
    script = "1@await:first barrier 1@await:second barrier"
    job = local.launch("-np 2 --stall-check-warning-time-seconds 1", *worker(script))
    for count, name in enumerate(["first", "second"], 1):
        job.wait_for(TITLE, count)
        local.write(name, "")
    job.wait().check()


def test_under_another_launcher_rank_0_reports_a_stall(local):
    command = [*installed(OPEN_MPI), "-np", 2, *worker(f"0@{FOREVER} barrier")]
    job = local.start(*command, env={"HOROVOD_STALL_CHECK_TIME_SECONDS": 1})
    job.wait_for("in barrier; rank 0 has not arrived")
