"""Timelines of real jobs. Reading one checks its JSON, its rows and that its phases add up."""

import json
import os
import random
import re
import signal

import pytest
from recordings import Timeline
from test_other_launchers import OPEN_MPI, installed
from workers import FAILED, NEVER, TIMED_OUT, USAGE, sh

from tests.testbed import program, wait_until

RECORD = "--timeline-filename t.json"
END = ("END", None)
FOREVER = f"sleep:{NEVER * 1000}"
KILL = f"raise:{signal.SIGKILL:d}"


def worker(script):
    return program("trace_worker"), *script.split()


@pytest.fixture
def read(sandbox):
    return lambda name="t.json": Timeline(sandbox.folder("work") / name)


def test_every_kind_of_operation_is_shown_and_matched_across_ranks(spread, read, request):
    script = """allreduce:300000 broadcast:7 allgather:5 reducescatter:50000 alltoall:3 barrier
        run:loss:1 step many:grad:30:1000 many::3:10 wait step submit:late:5 allreduce:9 wait step
        set:0:2 0@allreduce:4 2@allreduce:4 world 0@run:extra:2 join barrier"""
    spread(3, f"{RECORD} --timeline-mark-cycles", *worker(script)).wait().check()
    timeline = read()
    first = timeline.of_rank(1)[:7]
    assert [(each.kind, each.args["bytes"], each.args.get("shape")) for each in first] == [
        ("ALLREDUCE", 1200000, [300000]),
        ("BROADCAST", 28, [7]),
        ("ALLGATHER", 20, [5]),
        ("REDUCESCATTER", 600000, [150000]),
        ("ALLTOALL", 36, [9]),
        ("BARRIER", 0, None),
        ("ALLREDUCE", 4, [1]),
    ]
    assert (first[6].name, first[6].args["dtype"]) == ("loss", "float32")
    transport = "TCP" if "two hosts" in request.node.name else "SHM"
    phases = [phase["name"] for phase in first[0].phases if phase["cat"] != "queue"]
    assert phases == ["NEGOTIATE_ALLREDUCE", f"{transport}_ALLREDUCE"]

    groups = timeline.by_identity()
    assert len(groups) == 7 + 33 + 2 + 2 + 3
    for (process_set, _), group in groups.items():
        members = [0] if group[0].name == "extra" else timeline.sets[process_set]
        assert sorted(each.rank for each in group) == members
        assert len({(each.kind, each.name, each.args["bytes"]) for each in group}) == 1
    assert sorted(timeline.sets.values()) == [[0, 1, 2], [0, 2]]
    steps = [(step["rank"], step["args"]["step"]) for step in timeline.others("step")]
    assert sorted(steps) == [(rank, step) for rank in range(3) for step in (1, 2)]
    assert timeline.others("cycle")
    assert timeline.notes == [END]


def test_fused_operations_share_their_copies_and_their_transfer(local, read):
    # The first round takes what there is, and the rest gathers while that waits for the other rank.
    script = "0@many:a:9:100 0@sleep:100 1@sleep:50 1@many:a:9:100 wait"
    local.ringrun(f"-np 2 {RECORD}", *worker(script)).check()
    transfers = {}
    for operation in read().of_rank(0):
        (transfer,) = [phase for phase in operation.phases if phase["cat"] == "transfer"]
        transfers.setdefault((transfer["ts"], transfer["dur"]), []).append(transfer["args"])
        if "fused" in transfer["args"]:
            copies = [phase["name"] for phase in operation.phases if phase["cat"] == "copy"]
            assert copies == ["MEMCPY_IN_FUSION_BUFFER", "MEMCPY_OUT_FUSION_BUFFER"]
    assert len(transfers) < 9
    for shared in transfers.values():
        assert {(each["bytes"], each.get("fused", 1)) for each in shared} == {
            (400 * len(shared), len(shared))
        }


def test_a_late_rank_on_a_host_with_another_clock_and_no_shared_files(cluster, read):
    if cluster["node2"].run("unshare", "--time", "true").status != 0:
        pytest.skip("this kernel has no time namespaces")
    for node in ("node1", "node2"):
        cluster[node].hide(cluster.head.directory)
    shift = '[ "$RINGRUN_RANK" = 1 ] && set -- unshare --time --monotonic 86400 "$@"; exec "$@"'
    script = "barrier 1@sleep:200 allreduce:100000 1@sleep:200 submit:w:100000 wait"
    cluster.head.ringrun(f"-H node1,node2 {RECORD}", *sh(shift), "sh", *worker(script)).check()
    timeline = read()
    assert timeline.hosts == {0: "node1", 1: "node2"}
    for early, late in list(zip(timeline.of_rank(0), timeline.of_rank(1), strict=True))[1:]:
        # Rank 0 cannot stop waiting before rank 1 has come, nor can either finish before that.
        (wait, *_) = [phase for phase in early.phases if phase["cat"] == "wait"]
        assert early.start < late.start < wait["ts"] + wait["dur"] + 2000 < late.end + 2000
        assert early.time_in("wait") > 100_000
        assert early.time_in("transfer") > 0
    report = json.loads(cluster.head.sh("ringrun-report --json t.json"))
    assert (report["straggler"]["rank"], report["straggler"]["host"]) == (1, "node2")


def test_ranks_that_reach_the_launcher_only_through_a_tunnel(cluster, read):
    cluster.head.firewall("input", "tcp flags == syn reject with tcp reset")
    script = f"many:a:300:10 wait barrier 1@{KILL} barrier"
    cluster.head.ringrun(f"-H node1,node2 {RECORD}", *worker(script)).check(128 + signal.SIGKILL)
    assert len(read().of_rank(1)) == 301


def test_any_bytes_in_a_name_leave_strict_json(local, read):
    generator = random.Random(6)
    alphabet = [bytes([code]) for code in range(1, 256) if code != ord(":")]
    names = [b'a"b\\c\n', "größe".encode(), b"\xff\xfe", b"x" * 9000]
    names += [b"%d" % n + b"".join(generator.choices(alphabet, k=n)) for n in range(1, 300, 7)]
    commands = [os.fsdecode(b"run:" + name + b":1") for name in names]
    local.ringrun(f"-np 2 {RECORD}", program("trace_worker"), *commands).check()
    shown = read().names(0)
    assert shown[:4] == ['a"b\\c\n', "größe", "\ufffd\ufffd", "x" * 256]
    assert len(shown) == len(names)


def test_more_names_than_rows_still_never_overlap(local, read):
    local.ringrun(f"-np 2 {RECORD}", *worker("many:a:1500:1 wait many:b:1500:1 wait")).check()
    timeline = read()
    assert len(timeline.of_rank(1)) == 3000
    assert len({each.phases[0]["tid"] for each in timeline.of_rank(1)}) <= 2500


@pytest.mark.parametrize("command", [("true",), worker("")], ids=["no library", "no collective"])
def test_a_job_without_collectives_leaves_an_empty_timeline(local, read, command):
    local.write("t.json", "an earlier job's")
    local.ringrun("-np 2", *command, env={"HOROVOD_TIMELINE": "t.json"}).check()
    assert (read().operations, read().notes) == ([], [END])


def test_a_killed_rank_leaves_all_that_it_did(spread, read):
    script = f"many:a:50:10 wait run:last:1 1@{KILL} run:next:1"
    spread(2, f"{RECORD} --grace-period 0", *worker(script)).wait().check(128 + signal.SIGKILL)
    timeline = read()
    assert timeline.names(1)[-2:] == ["a49", "last"]
    assert ("LOST", 1) in timeline.notes
    assert timeline.notes[-1] == END


def test_a_failed_operation_has_its_error(local, read):
    local.ringrun(f"-np 2 {RECORD}", *worker("0@run:w:8 1@run:w:4"))
    assert any("the ranks disagree" in each.args["error"] for each in read().operations)


def test_a_job_that_timed_out_shows_what_was_unfinished(local, read):
    script = f"barrier 1@{FOREVER} submit:w:1 allreduce:3"
    local.ringrun(f"-np 2 {RECORD} --timeout 3", *worker(script)).check(TIMED_OUT)
    unfinished = read().of_rank(0)[1:]
    assert [(each.name, each.args["bytes"]) for each in unfinished] == [("w", 4), (None, 12)]
    assert {each.args["error"] for each in unfinished} == {"unfinished"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_file_stays_whole_when_the_launcher_is_ended(local, read, number):
    job = local.launch(f"-np 2 {RECORD}", *worker(f"many:a:900:1 wait run:last:1 {FOREVER}"))
    file = local.directory / "t.json"
    wait_until(lambda: file.exists() and file.read_text().count('"last",') == 2, "not written")
    job.signal(number)
    job.wait()
    if number == signal.SIGKILL:  # Between two of its writes, the file ends twice.
        file = local.directory / "t.json"
        file.write_text(re.sub(r"\]\s+\]\s*$", "]", file.read_text()))
    timeline = read()
    assert len(timeline.operations) == 2 * 901
    assert (END in timeline.notes) == (number == signal.SIGINT)


def test_another_spelling_of_the_path_continues_the_file(local, read):
    local.ringrun(f"-np 1 {RECORD}", *worker("run:a:1 start:./t.json run:b:1")).check()
    assert [each.name for each in read().operations] == ["a", "b"]


def test_a_stopped_timeline_is_closed_and_starts_afresh_if_it_was_moved(local, read):
    script = "start:t.json run:a:1 stop say:stopped await:go start:t.json run:b:1"
    job = local.launch("-np 1", *worker(script)).wait_for("stopped")
    assert "t.json" not in local.sh(f"ls -l /proc/{job.process.pid}/fd")
    local.sh("mv t.json old.json; touch go")
    job.wait().check()
    assert (read("old.json").names(0), read().names(0)) == (["a"], ["b"])


def test_a_forked_child_that_exits_leaves_the_recording_alone(local, read):
    local.ringrun(f"-np 1 {RECORD}", *worker("run:a:1 fork run:b:1")).check()
    assert ([each.name for each in read().operations], read().notes) == (["a", "b"], [END])


def test_the_size_limit_ends_the_file_and_not_the_job(local, read):
    script = "many:a:500:1 wait sleep:300 " * 2
    result = local.ringrun(f"-np 2 {RECORD} --timeline-max-mb 0.05", *worker(script)).check()
    assert "the timeline 't.json' ends early: it has reached --timeline-max-mb" in result.messages
    assert 0.045 < (local.directory / "t.json").stat().st_size / (1 << 20) <= 0.05
    assert read().events[-1]["args"] == {"reason": "size limit"}


def test_so_does_a_full_disk(make_cluster):
    head = make_cluster(0).head
    head.sh("mkdir small; mount -t tmpfs -o size=256k tmpfs small")
    script = "barrier sleep:300 many:a:2000:1 wait sleep:300"
    result = head.ringrun("-np 2 --timeline-filename small/t.json", *worker(script)).check()
    assert "ends early: No space left on device" in result.messages
    timeline = Timeline(head.path(head.directory / "small" / "t.json"))
    assert timeline.events[-1]["args"] == {"reason": "No space left on device"}
    assert timeline.names(0)[0] == "BARRIER"


def test_a_frozen_launcher_costs_events_and_not_time_or_memory(local, read):
    script = "say:up await:go " + "many::2000:1 wait " * 80 + "say:through sleep:1000"
    job = local.launch(
        f"-np 1 {RECORD} --timeline-max-mb 0", *sh('"$@" > log'), "sh", *worker(script)
    )
    log = local.directory / "log"
    wait_until(lambda: log.exists() and "up" in log.read_text(), "the rank has not started")
    job.signal(signal.SIGSTOP)
    local.write("go", "")
    wait_until(lambda: "through" in log.read_text(), "the rank waits for the launcher")
    job.signal(signal.SIGCONT)
    job.wait().check()
    text = (local.directory / "t.json").read_text()
    dropped = [int(part.split("}")[0]) for part in text.split('"DROPPED","args":{"events":')[1:]]
    assert dropped
    assert sum(dropped) + text.count('"cat":"op"') == 160_000


@pytest.mark.parametrize(
    ("path", "reason"), [("none/t.json", "No such file"), ("pipe", "it must be a file")]
)
def test_a_bad_path_is_refused(local, path, reason):
    os.mkfifo(local.directory / "pipe")
    refused = local.ringrun(f"-np 1 --timeline-filename {path}", "touch", "ran").check(USAGE)
    assert f"cannot create the timeline '{path}': {reason}" in refused.messages
    assert not (local.directory / "ran").exists()
    assert reason in local.ringrun("-np 1", *worker(f"start:{path}")).check(FAILED).stdout


@pytest.mark.parametrize("who", ["", "0@"], ids=["every rank", "one rank"])
def test_starting_and_stopping_at_run_time(spread, read, sandbox, who):
    script = f"""run:before:1 {who}start:t.json barrier run:first:1 {who}stop barrier
        0@copy:t.json:early.json run:between:1 {who}start:u.json barrier run:other:1 {who}stop
        {who}start:t.json barrier run:again:1"""
    spread(3, "-x HOROVOD_TIMELINE=DYNAMIC", *worker(script)).wait().check()
    expected = {"early.json": ["first"], "u.json": ["other"], "t.json": ["first", "again"]}
    for file, names in expected.items():
        timeline = read(file)
        assert timeline.notes == [END]
        for rank in range(3):
            shown = [name for name in timeline.names(rank) if name != "BARRIER"]
            assert shown == names
    assert not (sandbox.folder("work") / "DYNAMIC").exists()


@pytest.mark.parametrize(
    "launcher", ["", "ringrun -np 2", f"{OPEN_MPI} -np 2"], ids=["alone", "ringrun", "mpirun"]
)
def test_with_any_launcher_and_through_a_second_init(local, read, launcher):
    command = [*(installed(launcher) if launcher.startswith("mpi") else launcher.split())]
    script = "run:first:10 reinit run:second:10 exit:0"
    local.run(*command, *worker(script), env={"HOROVOD_TIMELINE": "t.json"}).check()
    timeline = read()
    for rank in range(2 if launcher else 1):
        assert timeline.names(rank) == ["first", "second"]
    assert len(timeline.by_identity()) == 2
    assert timeline.notes == [END]


def test_nonsense_for_a_limit_is_refused_by_name(local):
    settings = {"HOROVOD_TIMELINE": "t.json", "RINGRUN_TIMELINE_MAX_MB": "1G"}
    result = local.run(*worker(""), env=settings).check(FAILED)
    assert "RINGRUN_TIMELINE_MAX_MB is '1G'" in result.stdout
