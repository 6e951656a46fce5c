"""Which ranks start where, and what happens when they cannot."""

import json
import shutil
import struct
from pathlib import Path

import pytest
from workers import BOTH, COULD_NOT_START, USAGE, allreduce, assert_mentions, sh

from tests.testbed import program
from tests.testbed.machine import tool

PLACE = ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE", "CROSS_RANK", "CROSS_SIZE")
LEAVE_A_TRACE = "touch started.$RINGRUN_RANK"


def echo(*names):
    return sh("echo " + " ".join(f"${name}" for name in names))


def test_version_and_help(local):
    assert_mentions(local.ringrun("--version").check().stdout, r"\d+\.\d+\.\d+")
    assert_mentions(local.ringrun("--help").check().stdout, "-np", "--hostfile", "--disable-cache")


@pytest.mark.parametrize("flags", ["-np 2", "-np 0 true", "-np 3 -H localhost:2 true"])
def test_a_usage_error_is_status_2_on_stderr(local, flags):
    result = local.ringrun(flags).check(USAGE)
    assert result.stderr
    assert not result.stdout


def test_a_job_that_succeeds_prints_nothing_of_its_own(ssh_cluster):
    result = ssh_cluster.head.ringrun("-H localhost,node1", "true").check()
    assert result.stdout + result.stderr == ""


@pytest.mark.parametrize("prefix", ["RINGRUN_", "HOROVOD_"])
def test_ranks_fill_hosts_in_horovod_s_order(cluster, prefix):
    command = echo("(hostname)", *(prefix + name for name in PLACE))
    assert cluster.head.ringrun("-np 3 -H node2:1,node1:2", *command).check().answers == [
        "node2 0 3 0 1 0 2",
        "node1 1 3 0 2 1 2",
        "node1 2 3 1 2 0 1",
    ]


def test_ranks_get_torchrun_s_variables(cluster):
    names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK")
    result = cluster.head.ringrun("-H node1:1,node2:2", *echo(*names, "PYTHONUNBUFFERED"))
    assert result.check().answers == ["0 3 0 1 0 1", "1 3 0 2 1 1", "2 3 1 2 1 1"]


def test_exactly_np_ranks_start_and_spare_hosts_are_left_alone(ssh_cluster):
    result = ssh_cluster.head.ringrun("-np 3 -H node1:4,node2:4", *echo("RINGRUN_SIZE"))
    assert result.check().answers == ["3"] * 3
    assert ssh_cluster.logins() == 1


def test_the_benchmark_runs_from_a_hostfile(ssh_cluster):
    ssh_cluster.head.write("hosts", "node1 slots=2\nnode2 slots=2\n")
    assert ssh_cluster.head.ringrun("-np 4 --hostfile hosts", *allreduce()).check().stdout


@pytest.mark.parametrize("name", ["localhost", "127.0.0.1", "head", "192.0.2.254"])
def test_this_host_needs_no_ssh(cluster, name):
    assert cluster.head.ringrun(f"-H {name}:2", "hostname").check().answers == ["head", "head"]
    assert cluster.logins() == 0


def test_hosts_are_contacted_in_parallel(make_cluster):
    cluster = make_cluster(4)
    meet = "touch ssh.$$; until [ $(ls ssh.* | wc -l) -ge 4 ]; do sleep 0.02; done"
    wrapper = f'#!/bin/sh\ncase " $* " in *" -G "*) ;; *) {meet} ;; esac\nexec {tool("ssh")} "$@"\n'
    cluster.head.write(cluster.sandbox.folder("bin") / "ssh", wrapper, 0o755)
    result = cluster.head.ringrun(f"-H {cluster.host_list()}", "hostname")
    assert result.check().answers == cluster.names


def test_a_dry_run_prints_the_plan_and_contacts_no_host(ssh_cluster):
    result = ssh_cluster.head.ringrun("--dry-run --json -H node1:1,node2:2", *sh(LEAVE_A_TRACE))
    keys = ("rank", "host", "local_rank", "local_size", "cross_rank", "cross_size")
    rows = [(0, "node1", 0, 1, 0, 2), (1, "node2", 0, 2, 1, 2), (2, "node2", 1, 2, 0, 1)]
    expected = [dict(zip(keys, row, strict=True)) for row in rows]
    assert json.loads(result.check().stdout)["ranks"] == expected
    assert ssh_cluster.logins() == 0
    assert not list(ssh_cluster.head.directory.iterdir())


def test_a_hostfile_gives_a_host_its_own_directory(ssh_cluster):
    head = ssh_cluster.head
    own = head.write("own/data", "").parent
    head.write("hosts", f"node1\nnode2 dir={own}\n")
    assert head.ringrun("--hostfile hosts", "pwd").check().answers == [
        str(head.directory),
        str(own),
    ]


def test_a_script_without_its_interpreter_gets_a_hint(local):
    local.write("train.py", "")
    assert "`python train.py`" in local.ringrun("-np 2", "train.py").check(127).messages


def test_a_missing_program_is_status_127(local):
    assert_mentions(
        local.ringrun("-np 2", "no-such-program").check(127).messages, "no-such-program"
    )


def test_a_file_that_is_not_executable_is_status_126(local):
    local.write("train.py", "print(1)\n")
    assert_mentions(local.ringrun("-np 2", "./train.py").check(126).messages, "train.py")


def test_a_program_for_another_processor_is_called_that(local):
    image = bytearray(Path(tool("true")).read_bytes())
    struct.pack_into("H", image, 18, 22)  # e_machine = EM_S390
    local.write("foreign", "", 0o755).write_bytes(image)
    assert_mentions(local.ringrun("-np 1", "./foreign").check(126).messages, "architecture")


def test_no_rank_starts_if_one_host_lacks_the_program(cluster):
    train = cluster.head.write("tools/train", f"#!/bin/sh\n{LEAVE_A_TRACE}\n", 0o755)
    cluster["node2"].hide(train.parent)
    result = cluster.head.ringrun("-H head,node1,node2", train).check(127)
    assert_mentions(result.messages, "node2", str(train))
    assert not list(cluster.head.directory.glob("started.*"))


def test_no_rank_starts_if_one_host_lacks_the_directory(cluster):
    directory = cluster.head.write("projects/mine/data", "").parent
    cluster["node2"].hide(directory.parent)
    result = cluster.head.ringrun(BOTH, *sh(LEAVE_A_TRACE), cwd=directory).check(COULD_NOT_START)
    assert_mentions(result.messages, "node2", str(directory))
    assert not list(directory.glob("started.*"))


def test_another_python_never_stands_in_for_a_missing_environment(cluster):
    script = f"#!/bin/sh\n{LEAVE_A_TRACE}\n"
    conda = cluster.head.write("conda/bin/python", script, 0o755).parent
    system = cluster.head.write("usr/bin/python", script, 0o755).parent
    cluster["node2"].hide(conda.parent)
    path = f"{conda}:{system}:{cluster.sandbox.environment['PATH']}"
    result = cluster.head.ringrun(BOTH, "python", env={"PATH": path}).check(127)
    assert_mentions(result.messages, "node2", str(conda / "python"))
    assert not list(cluster.head.directory.glob("started.*"))


def test_it_runs_as_pid_1_of_a_locked_down_container(cluster):
    head = cluster.head
    shutil.copy(program("ringrun"), head.path("/dev/shm"))
    head.sh(
        "mount --bind /tmp /tmp; mount -o remount,bind,noexec /tmp;"
        "mount -t tmpfs -o ro tmpfs /run/home"
    )
    container = ("unshare", "--pid", "--fork", "--mount-proc")
    stranger = ("setpriv", "--reuid=54321", "--regid=54321", "--clear-groups")
    env = {"HOME": "/run/home", "XDG_CACHE_HOME": None, "XDG_RUNTIME_DIR": None, "TMPDIR": None}
    result = head.run(*container, *stranger, "/dev/shm/ringrun", "-np", 2, "id", "-u", env=env)
    assert result.check().answers == ["54321", "54321"]


def test_two_srun_tasks_never_start_two_jobs(make_cluster):
    head = make_cluster(2, slurm=True).head
    worker = sh("echo $RINGRUN_RANK >> ranks")
    result = head.run("srun", "--nodes=2", "--ntasks=2", program("ringrun"), "-np", 2, *worker)
    ranks = head.directory / "ranks"
    if result.status == 0:
        assert sorted(ranks.read_text().split()) == ["0", "1"]
    else:
        assert_mentions(result.stderr, "ringrun.*srun")
        assert not ranks.exists()
