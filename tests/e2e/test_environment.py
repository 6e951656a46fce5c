"""Arguments, environment, directory and stdin arrive as they were given."""

import os
import random
import subprocess

import pytest
from workers import IDLE, python, sh

from tests.testbed import program
from tests.testbed.processes import all_processes

HERE_AND_THERE = "-H localhost,node1"


def random_text(generator, size):
    return os.fsdecode(bytes(generator.randrange(1, 256) for _ in range(size)))


def received(head, file, *arguments, flags=HERE_AND_THERE, **options):
    """Each rank's NUL-separated /proc/self/`file`."""
    copy = sh(f"cat /proc/$$/{file} > seen.$RINGRUN_RANK; true")
    result = head.ringrun(flags, *copy, *arguments, **options).check()
    files = sorted(head.directory.glob("seen.*"))
    assert len(files) == 2, result
    return [os.fsdecode(each.read_bytes()).split("\0")[:-1] for each in files]


def environments(head, **options):
    return [
        dict(each.split("=", 1) for each in rank) for rank in received(head, "environ", **options)
    ]


def test_arguments_arrive_byte_for_byte(ssh_cluster):
    generator = random.Random(1)
    arguments = ["--title", "two words", "", '{"k":1}', "-np", "3", "--", "$HOME `id` *", "a\nb'"]
    arguments += [random_text(generator, generator.randrange(40)) for _ in range(100)]
    for seen in received(ssh_cluster.head, "cmdline", *arguments):
        assert seen[3:] == arguments


def test_the_environment_arrives_byte_for_byte(ssh_cluster):
    generator = random.Random(2)
    given = {"CPUS": "8(x3)", "my.dotted.name": "1", "EMPTY": "", "EQUALS": "a=b"}
    given |= {f"LARGE_{index}": random_text(generator, 1024) for index in range(200)}
    for seen in environments(ssh_cluster.head, env=given):
        assert {name: seen.get(name) for name in given} == given


def test_a_token_shows_in_no_command_line_log_or_cache(ssh_cluster):
    head, token = ssh_cluster.head, f"token-{os.urandom(8).hex()}"
    flags = f"--verbose --output-filename logs --summary-json summary.json {HERE_AND_THERE}"
    job = head.launch(flags, *IDLE, env={"API_TOKEN": token}).wait_for(">:up", 2)
    assert [each.variable("API_TOKEN") for each in job.workers()] == [token, token]
    assert not [each for each in all_processes() if token in each.command_line]
    job.popen.terminate()
    job.wait()
    files = [each for each in head.sandbox.root.rglob("*") if each.is_file()]
    assert not [each for each in files if token.encode() in each.read_bytes()]


def test_inherited_values_never_override_assigned_ones(ssh_cluster):
    names = ("RINGRUN_RANK", "HOROVOD_RANK", "RANK")
    seen = environments(ssh_cluster.head, env=dict.fromkeys(names, "7"))
    assert [[rank[name] for name in names] for rank in seen] == [["0"] * 3, ["1"] * 3]


def test_other_launchers_ranks_are_not_passed_on(ssh_cluster):
    foreign = {"PMI_RANK": "0", "PMIX_RANK": "0", "OMPI_COMM_WORLD_RANK": "0"}
    for rank, seen in enumerate(environments(ssh_cluster.head, env=foreign)):
        assert {name: seen[name] for name in foreign.keys() & seen} == {"PMI_RANK": str(rank)}


def test_variables_of_one_host_stay_on_it(ssh_cluster):
    own = {"HOSTNAME": "laptop", "TMPDIR": "/var/tmp", "SSH_AUTH_SOCK": "/laptop/agent"}
    here, there = environments(ssh_cluster.head, env=own)
    assert own.items() <= here.items()
    assert not own.items() & there.items()


@pytest.mark.parametrize("devices", ["5,2", "GPU-8932f937-d72c,GPU-1b2a0e6c-77f1", ""])
def test_visible_devices_are_kept_here_and_not_copied(ssh_cluster, devices):
    seen = environments(ssh_cluster.head, env={"CUDA_VISIBLE_DEVICES": devices})
    assert [rank.get("CUDA_VISIBLE_DEVICES") for rank in seen] == [devices, None]


def test_x_exports_and_unset_removes(ssh_cluster):
    flags = f"-x CUDA_VISIBLE_DEVICES -x 'NEW=a b' -x OLD=new --unset GONE {HERE_AND_THERE}"
    given = {"CUDA_VISIBLE_DEVICES": "5,2", "OLD": "old", "GONE": "1"}
    for seen in environments(ssh_cluster.head, flags=flags, env=given):
        assert [seen.get(name) for name in (*given, "NEW")] == ["5,2", "new", None, "a b"]


def test_horovod_s_tuning_flags_are_exported(ssh_cluster):
    for seen in environments(ssh_cluster.head, flags=f"--fusion-threshold-mb 2 {HERE_AND_THERE}"):
        assert seen["HOROVOD_FUSION_THRESHOLD"] == str(2 << 20)


def test_programs_resolve_on_the_launcher_s_path(ssh_cluster):
    head = ssh_cluster.head
    head.write(head.sandbox.folder("bin") / "greet", "#!/bin/sh\necho hello\n", 0o755)
    assert head.ringrun(HERE_AND_THERE, "greet").check().answers == ["hello", "hello"]


def test_ranks_start_in_the_launcher_s_directory(ssh_cluster):
    directory = ssh_cluster.head.write("it's a $dir; é/data", "").parent
    result = ssh_cluster.head.ringrun(HERE_AND_THERE, "pwd", cwd=directory)
    assert result.check().answers == [str(directory)] * 2


def test_wdir_sets_the_directory_and_programs_are_relative_to_it(ssh_cluster):
    directory = ssh_cluster.head.write("sub/where", "#!/bin/sh\npwd\n", 0o755).parent
    result = ssh_cluster.head.ringrun(f"--wdir sub {HERE_AND_THERE}", "./where")
    assert result.check().answers == [str(directory)] * 2


def test_ranks_inherit_no_stray_descriptor_and_no_signal_state(ssh_cluster):
    descriptors = ssh_cluster.head.ringrun(HERE_AND_THERE, *sh("ls /proc/$$/fd; true"))
    assert descriptors.check().answers == ["0\n1\n1000\n2"] * 2  # With PMI_FD.
    masks = ssh_cluster.head.ringrun(HERE_AND_THERE, "grep", "^Sig[BI]", "/proc/self/status")
    for line in "\n".join(masks.check().answers).split("\n"):
        assert int(line.split()[1], 16) & 0x7FFFFFFF == 0, line  # libc owns the higher bits.


def test_a_loop_s_input_is_untouched(ssh_cluster):
    loop = f"while read n; do echo got $n; {program('ringrun')} {HERE_AND_THERE} cat; done"
    assert ssh_cluster.head.sh(f"seq 3 | {loop}") == "got 1\ngot 2\ngot 3\n"


@pytest.mark.parametrize("hosts", ["localhost:2", "node1,node2"])
def test_stdin_goes_to_rank_0_when_asked(ssh_cluster, hosts):
    data = random.Random(3).randbytes(3_000_000)
    save = python("open('in.' + os.environ['RANK'], 'wb').write(sys.stdin.buffer.read())")
    job = ssh_cluster.head.launch(f"--stdin -H {hosts}", *save, stdin=subprocess.PIPE)
    job.popen.communicate(data, timeout=30)
    job.wait().check()
    assert (ssh_cluster.head.directory / "in.0").read_bytes() == data
    assert (ssh_cluster.head.directory / "in.1").read_bytes() == b""


def test_endless_stdin_that_nobody_reads_does_not_hold_the_job(local):
    local.sh(f"yes | {program('ringrun')} --stdin -np 2 sleep 0.1")
