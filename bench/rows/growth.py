"""Time and memory of a job at its usual size, and at ten times that."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from bench.figures import Figure, Growth
from bench.measure import Row, cluster_of, compare, milliseconds
from bench.peers.launchers import RINGRUN
from bench.rows import report
from tests.testbed import Machine, program

Command = Sequence[object]


def grow(work: str, machine: Machine, command: Callable[[int], Command], rounds: int) -> Growth:
    """`command` takes the factor. The memory is that of the largest process that it waits for."""
    peaks = {factor: machine.directory / f"peak{factor}" for factor in (1, 10)}
    jobs = {
        str(factor): partial(
            milliseconds, machine, ("time", "--format=%M", f"--output={peak}", *command(factor))
        )
        for factor, peak in peaks.items()
    }
    times = list(compare(jobs, rounds).values())
    return Growth(work, times, [int(peak.read_text()) / 1024 for peak in peaks.values()])


def launcher(here: Machine, rounds: int) -> Iterator[Figure]:
    binary = RINGRUN.build_one_allreduce(here)
    work = "One allreduce on 16 and 160 local ranks"
    yield grow(work, here, lambda factor: RINGRUN.local(16 * factor, binary), rounds)

    def printing(factor: int) -> Command:
        return RINGRUN.local(4, "sh", "-c", f"yes step 1234567 | head -n {2_000_000 * factor}")

    yield grow("8 and 80 million lines of output", here, printing, 3)

    def planning(factor: int) -> Command:
        lines = (f"node{number} slots=8\n" for number in range(5000 * factor))
        hostfile = here.write(f"hosts{factor}", "".join(lines))
        return program("ringrun"), "--dry-run", "--hostfile", hostfile

    yield grow("`--dry-run` for 5,000 and 50,000 hosts of 8 ranks", here, planning, rounds)
    work = "A whole job on 1,600 and 16,000 simulated hosts of 8 ranks"
    yield grow(work, here, lambda factor: (program("scale_bench"), 1600 * factor), rounds)


def hosts(here: Machine, _rounds: int) -> Iterator[Figure]:
    binary = RINGRUN.build_one_allreduce(here)
    with cluster_of(here, 130) as cluster:

        def job(factor: int) -> Command:
            names = ",".join(f"{name}:8" for name in cluster.names[: 13 * factor])
            flags = "--disable-cache", "--start-timeout", 100, "-H", names
            return "prlimit", "--nofile=1024:", program("ringrun"), *flags, binary

        yield grow("One allreduce on 13 and 130 SSH hosts of 8 ranks", cluster.head, job, 1)


def runtime(here: Machine, _rounds: int) -> Iterator[Figure]:
    def allreduce(factor: int) -> Command:
        size = f"{64 * factor}M"
        return RINGRUN.local(2, program("ringrun-bench"), "-b", size, "-e", size, "-n", 10)

    def named(factor: int) -> Command:
        return RINGRUN.local(2, program("engine_bench"), 1000 * factor)

    yield grow("`ringrun-bench` on two buffers of 64 and 640 MiB", here, allreduce, 3)
    yield grow("`engine_bench` on 1,000 and 10,000 tensors of 4 KiB", here, named, 1)


def timeline(here: Machine, _rounds: int) -> Iterator[Figure]:
    def reading(factor: int) -> Command:
        return report.report_on(report.record(here, report.MEGABYTES * factor))

    yield grow("`ringrun-report` on 100 MB and 1 GB", here, reading, 3)


ROWS: dict[str, Row] = {
    "launcher": launcher,
    "hosts": hosts,
    "runtime": runtime,
    "timeline": timeline,
}
