"""From host sources to ranks. The grammar's many cases are in the unit tests."""

import json

import pytest

from tests.testbed.machine import find_tool

PLAN = "ringrun --dry-run --json"


def hosts_in(plan):
    return " ".join(rank["host"] for rank in json.loads(plan)["ranks"])


def placed(machine, flags, **options):
    """The host of each rank."""
    return hosts_in(machine.ringrun(f"--dry-run --json {flags}", **options).check().stdout)


@pytest.mark.parametrize(
    ("flags", "hosts"),
    [
        ("", "localhost"),
        ("-np 2", "localhost localhost"),
        ("-H a,b,", "a b"),
        ("-H '[::1]:2'", "::1 ::1"),
        ("-np 3 -H 'n[09-11]:2'", "n09 n09 n10"),
        ("-H a:1,ops@b --slots-per-host 2", "a b b"),
    ],
)
def test_flags_place_the_ranks(local, flags, hosts):
    assert placed(local, flags) == hosts


@pytest.mark.parametrize(
    ("variables", "hosts"),
    [
        ({"SLURM_JOB_NODELIST": "head,r2-[08-10,15]"}, "head r2-08 r2-09 r2-10 r2-15"),
        ({"PBS_NODEFILE": "nodes"}, "a a b"),
        ({"LSB_MCPU_HOSTS": "a 2 b 2"}, "a a b b"),
    ],
)
def test_an_allocation_places_the_ranks_unless_a_flag_does(local, variables, hosts):
    local.write("nodes", "a\nb\na\n")
    assert placed(local, "", env={**variables, "PATH": "/nonexistent"}) == hosts
    assert placed(local, "-H c", env=variables) == "c"


def test_a_hostfile_may_mix_formats_and_come_from_windows(local):
    local.write("hosts", "\ufeff# ours\r\n\r\na\tslots=2 max_slots=4\r\nb:2  # two\r\nc")
    assert placed(local, "-hostfile hosts") == "a a b b c"


def test_a_hostfile_may_be_a_pipe(local):
    assert hosts_in(local.sh(f"{PLAN} --hostfile <(echo a:2; echo b)")) == "a a b"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-H a:2 b:2", "-H 'a:2,b:2'"),
        ("-H=-oProxyCommand=x", "ssh would read it as an option"),
        ("-H -oProxyCommand=x", "looks like a flag"),
        ("-H 'n[1-999999999]'", "over the limit of 65536 hosts"),
        ("--hostfile hosts", "hosts:2: unknown key 'slot'; did you mean slots?"),
        ("--hostfile .", "Is a directory"),
    ],
)
def test_a_bad_host_list_is_a_usage_error(local, flags, cause):
    local.write("hosts", "a\nb slot=2\n")
    assert cause in local.ringrun(f"--dry-run {flags}", "prog").check(2).stderr


def test_an_ignored_word_in_a_hostfile_is_reported(local):
    local.write("hosts", "a slots=1 prot=2201\n")
    assert "did you mean port?" in local.ringrun("--dry-run --hostfile hosts").check().stderr


def test_idle_gpus_are_reported(local):
    job = {"SLURM_JOB_NODELIST": "a,b", "SLURM_TASKS_PER_NODE": "1(x2)", "SLURM_GPUS_ON_NODE": 4}
    assert "6 of the 8 allocated GPUs" in local.ringrun("--dry-run", env=job).check().stderr
    assert not local.ringrun("--dry-run --slots-per-host 4", env=job).check().stderr


def test_real_slurm_gives_one_job_on_the_whole_allocation(make_cluster):
    head = make_cluster(2, slurm=True).head
    assert hosts_in(head.sh(f"salloc -N2 -n3 {PLAN}")) == "node1 node1 node2"
    for step in ("srun -N1 -n1", "srun --interactive --preserve-env"):
        assert hosts_in(head.sh(f"salloc -N2 -n4 {step} {PLAN}")) == "node1 node1 node2 node2"

    assert len(head.run("salloc", "-n1", "ringrun", "-np", 3, "hostname").check().answers) == 3

    twice = head.run("srun", "-N2", "-n2", "ringrun", "-H", "node1", "touch", "ran")
    assert "srun started 2 copies" in twice.check(2).stderr
    assert not (head.directory / "ran").exists()
    wanted = head.sh(f"srun -N2 -n2 env -u SLURM_STEP_NUM_TASKS {PLAN} -H localhost")
    assert wanted.count('"ranks"') == 2


@pytest.mark.parametrize("mpirun", ["mpirun.openmpi", "mpirun.mpich"])
def test_mpirun_cannot_start_separate_jobs(local, mpirun):
    if not find_tool(mpirun):
        pytest.skip(f"{mpirun} is not installed")
    allowed = dict.fromkeys(
        [
            "OMPI_ALLOW_RUN_AS_ROOT",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM",
            "OMPI_MCA_rmaps_base_oversubscribe",
        ],
        1,
    )
    result = local.run(mpirun, "-np", 2, "sh", "-c", "ringrun touch ran; true", env=allowed)
    assert result.check().stderr.count("mpirun started 2 copies") == 2
    assert not (local.directory / "ran").exists()
