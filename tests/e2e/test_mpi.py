"""Real MPI programs: MPICH's join through PMI, and Open MPI's join with --mpi or stop."""

import functools
import json
import re
import signal

import pytest

from tests.e2e.workers import (
    IDLE,
    TIMED_OUT,
    USAGE,
    assert_mentions,
    last_words,
    python,
    sh,
)
from tests.testbed import ROOT, program
from tests.testbed.mpi import find_mpi

MPICHS = ["debian-mpich", "conda-mpich"]
OPEN_MPIS = ["debian-openmpi", "conda-openmpi"]

# Over TCP, Debian's MPICH 4.0 often hangs in MPI_Finalize, under its own mpirun too.
SPANNING_MPICH = "conda-mpich"

# The test hosts share a kernel, so MPI's transports could take them for one machine.
OVER_TCP = {"UCX_TLS": "tcp,self", "FI_PROVIDER": "tcp"}

PMI_CLIENT = """
        pmi = open(int(os.environ["PMI_FD"]), "r+b", buffering=0)
        def ask(line):
            pmi.write(line.encode() + b"\\n")
            return pmi.readline().decode().strip()
"""


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    @functools.cache
    def build(name):
        output = tmp_path_factory.mktemp(name) / "mpi_program"
        return find_mpi(name).build(ROOT / "tests/programs/mpi_program.c", output)

    return build


def as_mpirun(machine, name):
    wrapper = f'#!/bin/sh\nexec {find_mpi(name).mpirun} "$@"\n'
    machine.write(machine.sandbox.folder("bin") / "mpirun", wrapper, 0o755)


def places(result):
    return sorted(re.findall(r"rank \d+/\d+ beside \d+ sum \d+", result.stdout))


def joined(*ranks_of_hosts):
    size = sum(ranks_of_hosts)
    beside = [count - 1 for count in ranks_of_hosts for _ in range(count)]
    return [f"rank {r}/{size} beside {beside[r]} sum {sum(range(size))}" for r in range(size)]


@pytest.mark.parametrize("mpi", MPICHS)
def test_mpich_joins(local, built, mpi):
    result = local.ringrun("-np 3", built(mpi), "name").check()
    assert result.answers == [f"harbour {place}" for place in joined(3)]


def test_mpich_knows_who_shares_a_host(cluster, built):
    result = cluster.head.ringrun("-H node1:2,node2:1", built(SPANNING_MPICH), "name", env=OVER_TCP)
    assert result.check().answers == [f"harbour {place}" for place in joined(2, 1)]


def test_mpich_joins_through_a_tunnel(cluster, built):
    cluster.head.firewall("input", "ct state established accept", "reject with tcp reset")
    result = cluster.head.ringrun("-H node1,node2 --verbose", built(SPANNING_MPICH), env=OVER_TCP)
    assert places(result.check()) == joined(1, 1)
    assert "tunnel" in result.messages


@pytest.mark.parametrize("mpi", MPICHS)
@pytest.mark.parametrize(("code", "status"), [(7, 7), (256, 1)])
def test_an_abort_ends_the_job_even_from_inside_a_script(local, built, mpi, code, status):
    job = local.launch("-np 2", *sh(f"{built(mpi)} abort {code}; sleep 1000"))
    assert_mentions(last_words(job.wait().check(status)), f"rank 1 .* aborted .* code {code}")
    job.wait_until_gone()


def test_a_rank_that_leaves_is_the_root_cause(local, built):
    binary = built(MPICHS[0])
    deserted = local.launch("-np 2", binary, "desert")
    crashed = local.ringrun("-np 2", binary, "crash").check(128 + signal.SIGABRT)
    assert_mentions(last_words(crashed), "rank 1 .* SIGABRT")
    absent = local.ringrun("-np 2", *sh(f"[ $RANK = 1 ] || exec {binary}")).check(1)
    assert_mentions(last_words(absent), "rank 1 .* status 0 while others wait", "--no-mpi")
    assert places(local.ringrun("-np 2", binary, "no-finalize").check()) == joined(2)
    assert deserted.wait().status != 0
    assert_mentions(last_words(deserted.wait()), "rank 1 .* status 0")


@pytest.mark.parametrize("mpi", MPICHS[1:] + OPEN_MPIS[:1])
def test_copies_run_alone_only_when_that_is_asked_for(local, built, mpi):
    assert places(local.ringrun("-np 1", built(mpi)).check()) == joined(1)
    assert places(local.ringrun("-np 2 --no-mpi", built(mpi)).check()) == 2 * joined(1)


@pytest.mark.parametrize("mpi", OPEN_MPIS)
def test_open_mpi_stops_and_the_root_cause_names_the_flags(local, built, mpi):
    result = local.ringrun("-np 2", built(mpi))
    assert result.status != 0
    assert not places(result)
    assert_mentions(result.messages.splitlines()[-1], "Open MPI", "--mpi", "--no-mpi")


@pytest.mark.parametrize("version", ["2", "x"])
def test_mpich_with_another_pmi_stops(local, built, version):
    result = local.ringrun(f"-np 2 -x MPIR_CVAR_PMI_VERSION={version}", built("conda-mpich"))
    assert result.status != 0
    assert not places(result)
    assert_mentions(result.messages.splitlines()[-1], "PMIx or PMI-2", "--mpi")


def test_the_pmix_library_does_not_report_a_lone_process(local):
    library = find_mpi("conda-openmpi").mpirun.parents[1] / "lib" / "libpmix.so"
    init = python(f"import ctypes; print(ctypes.CDLL('{library}').PMIx_Init(None, None, 0))")
    # An MPICH that is built on this library runs alone on either.
    alone = {"0", "-25"}  # PMIX_SUCCESS and PMIX_ERR_UNREACH
    assert set(local.ringrun("-np 2 --no-mpi", *init).check().answers) <= alone
    assert alone.isdisjoint(local.ringrun("-np 2", *init).check().answers)


def test_a_child_without_the_descriptor_stops_and_spoils_no_file(local, built):
    child = f"exec 3>a 4>b 5>c 6>d 7>e 8>f 9>g; exec {built(MPICHS[0])}"
    code = f"import subprocess; sys.exit(subprocess.call({child!r}, shell=True) != 0)"
    result = local.ringrun("-np 2", *python(code)).check(1)
    assert not places(result)
    assert_mentions(result.messages.splitlines()[-1], "PMI_FD")
    assert [path.read_text() for path in local.directory.iterdir()] == [""] * 7


def test_the_wire_protocol(spread):
    code = f"""{PMI_CLIENT}
        rank = int(os.environ["PMI_RANK"])
        assert ask("cmd=init pmi_version=1 pmi_subversion=1").endswith("pmi_subversion=1")
        name = ask("cmd=get_my_kvsname").split("kvsname=")[1]
        for turn in range(2):
            assert "rc=0" in ask(f"cmd=put kvsname={{name}}  key=k{{rank}} value=a b={{turn}}")
            assert ask("cmd=barrier_in") == "cmd=barrier_out rc=0"
            assert ask(f"key=k{{2 - rank}} cmd=get").endswith(f"value=a b={{turn}}")
            ask("cmd=barrier_in")
        assert "rc=-1" in ask("cmd=get key=missing")
        assert "rc=-1" in ask("cmd=put key=long value=" + "x" * 2000)
        print(os.environ["PMI_FD"], ask("cmd=get key=PMI_process_mapping").split("value=")[1])
        assert ask("cmd=finalize") == "cmd=finalize_ack rc=0"
    """
    assert set(spread(3, "", *python(code)).wait().check().answers) in (
        {"1000 (vector,(0,1,3))"},
        {"1000 (vector,(0,1,2),(1,1,1))"},
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("'hello'", "'hello' to the descriptor"),
        ("'x' * 10**6", "PMI_FD"),
        ("'mcmd=spawn'", "--mpi"),
        ("'cmd=init pmi_version=2 pmi_subversion=0'", "PMI version '2'"),
    ],
)
def test_what_is_not_served_ends_the_job(local, text, said):
    code = f"{PMI_CLIENT}\n        ask({text}); time.sleep(1000)"
    assert_mentions(local.ringrun("-np 2", *python(code)).check(1).messages, said)


@pytest.mark.parametrize("mpi", MPICHS + OPEN_MPIS)
def test_an_mpirun_inside_a_rank_runs_its_own_job(local, built, mpi):
    flags = "--allow-run-as-root --oversubscribe" if mpi in OPEN_MPIS else ""
    mpirun = f"{find_mpi(mpi).mpirun} {flags} -np 3"
    script = f"[ $RANK = 0 ] || {{ {mpirun} {built(mpi)} && {mpirun} {program('one_allreduce')}; }}"
    result = local.ringrun("-np 2", *sh(script)).check()
    assert places(result) == joined(3)
    assert result.stdout.count("/3 cross 0/1 sum 3") == 3


def test_a_ringrun_inside_a_rank_runs_its_own_job(local, built):
    nested = local.ringrun("-np 2", "ringrun", "-np", 3, built(MPICHS[0]))
    assert places(nested.check()) == sorted(2 * joined(3))
    left = "echo $PMI_FD $PMIX_NAMESPACE $TF_CONFIG $OMP_NUM_THREADS $PL_TRAINER_DEVICES"
    script = f"OMP_NUM_THREADS=5 ringrun --no-prefix sh -c '{left}'"
    assert local.ringrun("-np 2", *sh(script)).check().answers == ["5", "5"]


@pytest.mark.parametrize("mpi", [*OPEN_MPIS, SPANNING_MPICH])
def test_mpi_hands_hosts_and_environment_to_mpirun(cluster, built, mpi):
    as_mpirun(cluster.head, mpi)
    for node in cluster.nodes:
        node.sshds[22].stop()
        node.start_sshd(port=2222)
    own = "-genv" if mpi in MPICHS else "-x"
    flags = f"--mpi -np 3 -H node1:2,node2:2 -p 2222 -x A=hidden --mpi-args='{own} C=3' --verbose"
    script = f"echo $(hostname) $A $B $C $HOROVOD_SIZE ${{RANK-none}}; exec {built(mpi)}"
    result = cluster.head.ringrun(flags, *sh(script), env={"B": 2, **OVER_TCP}).check()
    assert places(result) == joined(2, 1)
    assert result.stdout.count("node1 hidden 2 3 3 none") == 2
    assert result.stdout.count("node2 hidden 2 3 3 none") == 1
    assert "hidden" not in result.stderr


@pytest.mark.parametrize(
    ("mpirun", "mpi"),
    [(a, b) for a in OPEN_MPIS for b in MPICHS] + [(MPICHS[0], b) for b in OPEN_MPIS],
)
def test_a_program_under_the_other_familys_mpirun_stops(local, built, mpirun, mpi):
    as_mpirun(local, mpirun)
    result = local.ringrun("--mpi -np 2", built(mpi))
    assert result.status != 0
    assert "ringrun: mpirun " in result.stderr
    assert not places(result)


def test_the_library_joins_where_a_wrapper_has_removed_pmi(local):
    wrapper = "env", "-u", "PMI_FD", "-u", "PMI_RANK", "-u", "PMI_SIZE"
    bench = "ringrun-bench", "-e", "8", "-n", "5", "--json"
    assert json.loads(local.ringrun("-np 2", *wrapper, *bench).check().answers[0])["ranks"] == 2


def test_inside_a_slurm_step_mpich_joins_and_open_mpi_stops(make_cluster, built):
    head = make_cluster(2, slurm=True).head

    def allocated(mpi):
        return head.run("salloc", "-N2", "-n2", "ringrun", built(mpi), env=OVER_TCP)

    assert places(allocated(SPANNING_MPICH).check()) == joined(1, 1)
    assert_mentions(allocated(OPEN_MPIS[0]).messages, "Add --mpi")


def test_a_job_under_mpirun_ends_as_any_other(local, built):
    as_mpirun(local, OPEN_MPIS[0])
    failed = local.ringrun("--mpi -np 2 --summary-json out", built(OPEN_MPIS[0]), "abort", 7)
    assert_mentions(failed.check(7).stderr.splitlines()[-1], "mpirun exited with status 7")
    assert json.loads((local.directory / "out").read_text())["status"] == 7
    timed, killed = (local.launch(f"--mpi -np 2 {flags}", *IDLE) for flags in ("--timeout 1", ""))
    killed.wait_for("up", 2).signal(signal.SIGKILL)
    assert "no hang report on --timeout: under --mpi" in timed.wait().check(TIMED_OUT).messages
    for job in timed, killed:
        job.wait_until_gone()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("-H localhost:gpu", "number of slots"),
        ("-H me@localhost,127.0.0.1", "differ in user"),
        ("-np 2 --no-mpi", "excludes"),
        ("-np 2 -x PATH=/nowhere", "needs an mpirun"),
    ],
)
def test_what_mpirun_cannot_be_told(local, flags, said):
    as_mpirun(local, OPEN_MPIS[0])
    assert_mentions(local.ringrun(f"--mpi {flags}", "true").check(USAGE).stderr, said)
