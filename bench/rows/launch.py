"""The launcher beside Open MPI, MPICH and bare ssh."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

from bench.figures import Figure, Race, Reading
from bench.measure import Row, cluster_of, compare, milliseconds, peak_mib
from bench.peers.launchers import ALL, MPICH, OPEN_MPI, RINGRUN, Launcher
from tests.testbed import ROOT, Machine

RANK = "${RINGRUN_RANK-$OMPI_COMM_WORLD_RANK}"
SHELL = "shell"


def time_starts(
    here: Machine, programs: Mapping[Launcher, object], ranks: int, rounds: int
) -> tuple[float, dict[str, float], float]:
    """The milliseconds of ringrun, of the peers and of the floor."""
    spawner = here.directory / "bare_spawn"
    here.sh(f"cc -O2 bench/peers/bare_spawn.c -o {spawner}", cwd=ROOT)
    commands = {each.name: each.local(ranks, program) for each, program in programs.items()}
    commands["floor"] = [spawner, ranks]
    times = compare({name: partial(milliseconds, here, c) for name, c in commands.items()}, rounds)
    ours, floor = times.pop("ringrun"), times.pop("floor")
    return ours, times, floor


def empty_job(here: Machine, rounds: int) -> Iterator[Figure]:
    # Open MPI fails to start 64.
    for ranks in (2, 64):
        ours, peers, floor = time_starts(here, {RINGRUN: "true", MPICH: "true"}, ranks, 6 * rounds)
        yield Race(f"`true` on {ranks} local ranks", SHELL, "ms", ours, peers, floor=floor)


def start(here: Machine, rounds: int) -> Iterator[Figure]:
    binaries = {each: each.build_one_allreduce(here) for each in ALL}
    for ranks, target in ((2, 8), (5, 1), (16, 20)):
        ours, peers, floor = time_starts(here, binaries, ranks, 3 * rounds)
        work = f"Start, one allreduce, exit: {ranks} local ranks"
        yield Race(work, "shell, C", "ms", ours, peers, target, floor)


def over_ssh(here: Machine, rounds: int) -> Iterator[Figure]:
    ours, theirs = RINGRUN.build_one_allreduce(here), OPEN_MPI.build_one_allreduce(here)
    reuse = f"-o ControlMaster=auto -o ControlPersist=60 -o ControlPath={here.directory}/%h"
    with cluster_of(here, 16) as cluster:
        hosts = cluster.names
        commands: dict[str, list[object]] = {
            "warm": RINGRUN.remote(hosts, ours),
            "cold": RINGRUN.remote(hosts, ours, flags="--disable-cache"),
            "ssh": ["sh", "-c", "printf '%s true\\n' $* | xargs -P0 -L1 ssh", "sh", *hosts],
            "Open MPI": OPEN_MPI.remote(hosts, theirs),
            "reusing": OPEN_MPI.remote(hosts, theirs, flags=f"--mca plm_rsh_args '{reuse}'"),
        }
        runs = {name: partial(milliseconds, cluster.head, argv) for name, argv in commands.items()}
        times = compare(runs, rounds)
    work, peer = "Start, one allreduce, exit: 16 SSH hosts", {"Open MPI": times["Open MPI"]}
    race = partial(Race, interface="shell, C", unit="ms")
    yield race(f"{work}, warm cache", ours=times["warm"], peers=peer, target=8)
    yield race(f"{work}, no cache", ours=times["cold"], peers=peer, floor=times["ssh"])
    reusing = {"Open MPI": times["reusing"]}
    yield race(f"{work}, `ControlPersist` for both", ours=times["warm"], peers=reusing)
    extra = 100 * (times["cold"] / times["ssh"] - 1)
    yield Reading(f"{work}, no cache: time beyond 16 bare `ssh true`", extra, "%", 15)


def memory(here: Machine, rounds: int) -> Iterator[Figure]:
    def peak(of_launcher: bool) -> float:
        job = here.launch("-np 2", "sh", "-c", "echo up; exec sleep 100").wait_for(":up", 2)
        agents = set(job.processes()) - {job.process, *job.workers()}
        mib = max(each.peak_mib for each in ([job.process] if of_launcher else agents))
        here.sandbox.end_jobs()
        return mib

    peaks = compare({"launcher": partial(peak, True), "agent": partial(peak, False)}, rounds)
    for name, mib in peaks.items():
        yield Reading(f"Peak memory of the {name}, with 2 ranks", mib, "MiB", 15)


def failure(here: Machine, rounds: int) -> Iterator[Figure]:
    stamp = here.directory / "failed"
    fail = f"sleep 0.3; echo $EPOCHREALTIME >{stamp}; exit 1"
    script = f"[ {RANK} = 1 ] || exec sleep 100; {fail}"

    def delay(launcher: Launcher) -> float:
        milliseconds(here, launcher.local(4, "bash", "-c", script), succeeds=False)
        return (time.time() - float(stamp.read_text())) * 1000

    # MPICH's launcher lets the other ranks run on, unless they have called MPI_Init.
    times = compare({each.name: partial(delay, each) for each in (RINGRUN, OPEN_MPI)}, rounds)
    work = "From the failure of one rank in 4 to the launcher's exit"
    yield Race(work, SHELL, "ms", times.pop("ringrun"), times)


def leftovers(here: Machine, _rounds: int) -> Iterator[Figure]:
    script = "setsid sh -c 'echo alive; exec sleep 100' & echo alive; exec sleep 100"
    for each in ALL:
        job = here.start(*each.local(3, "sh", "-c", script)).wait_for("alive", 6)
        job.popen.kill()
        with suppress(TimeoutError):
            job.wait_until_gone(timeout=3)
        work = f"Left by {each.name} 3 s after `kill -9`, of 3 ranks and their `setsid` children"
        yield Reading(work, len(job.processes()), "processes", 0 if each is RINGRUN else None)
        here.sandbox.end_jobs()


def output(here: Machine, rounds: int) -> Iterator[Figure]:
    lines = 8_000_000
    here.sh(f"seq -f 'step %07.0f' {lines // 4} > text")
    text, log = here.directory / "text", here.directory / "log"
    commands: dict[str, list[object]] = {
        "ringrun": RINGRUN.local(4, "cat", text),
        "Open MPI": OPEN_MPI.local(4, "cat", text, flags="--tag-output"),
        "floor": ["cat", text, text, text, text],
    }

    def to_file(argv: list[object]) -> float:
        with log.open("wb") as file:
            return milliseconds(here, argv, stdout=file.fileno())

    runs = {name: partial(to_file, argv) for name, argv in commands.items()}
    times = compare(runs, rounds)
    ours, floor = times.pop("ringrun"), times.pop("floor")
    yield Race("4 ranks print 8 million lines to a file", SHELL, "ms", ours, times, 3, floor)
    for each in (RINGRUN, OPEN_MPI):
        runs[each.name]()
        whole = r"^\[[0-9,]*\]<stdout>:step [0-9]{7}$"
        broken = lines - int(here.sh(f"LC_ALL=C grep -Ec '{whole}' log || true"))
        work = f"Torn or lost by {each.name}, of 8 million"
        yield Reading(work, broken, "lines", 0 if each is RINGRUN else None)
    peak = peak_mib(here.start(*commands["ringrun"]))
    yield Reading("Peak memory of the launcher that prints them", peak, "MiB", 15)


ROWS: dict[str, Row] = {
    "true": empty_job,
    "start": start,
    "ssh": over_ssh,
    "memory": memory,
    "failure": failure,
    "leftovers": leftovers,
    "output": output,
}
