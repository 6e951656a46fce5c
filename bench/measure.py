"""Ways to measure that the rows share."""

import os
import select
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from unittest import SkipTest

from bench.figures import Figure
from tests.testbed import BUILD, ROOT, Job, Machine, NamespaceCluster, namespaces_available
from tests.testbed.processes import wait_until

# Takes a machine with a sandbox of its own, and the number of rounds.
Row = Callable[[Machine, int], Iterator[Figure]]

TIME_LIMIT = 600
# A smaller share of a step is lost in the noise.
RESOLUTION = 0.02
# For the programs in bench/workers.
PYTHON_WORKER = {"PYTHONPATH": f"{BUILD / 'python'}:{ROOT}", "OMP_NUM_THREADS": "1"}
# Otherwise a time depends more on when malloc returns pages than on the contender.
KEEP_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


def cluster_of(here: Machine, hosts: int) -> closing[NamespaceCluster]:
    if not namespaces_available():
        raise SkipTest("test hosts need root")
    return closing(NamespaceCluster(here.sandbox, hosts))


def set_congestion_control(hosts: Sequence[Machine], tuned: bool) -> None:
    """ringrun avoids BBR by itself. Tuned peers get the same gain."""
    setting = Path("/proc/sys/net/ipv4/tcp_congestion_control")
    usual = setting.read_text().strip()
    for host in hosts:
        host.sh(f"echo {'reno' if tuned and usual == 'bbr' else usual} >{setting}")


def compare(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Runs the contenders in turn, after one round to warm up, and returns their medians."""
    _, *counted = ({name: run() for name, run in contenders.items()} for _ in range(1 + rounds))
    return {name: statistics.median(each[name] for each in counted) for name in contenders}


def added(seconds: Mapping[str, Sequence[float]], name: str) -> float:
    """The median milliseconds by which a contender's turn exceeds that of "alone" beside it."""
    pairs = zip(seconds[name], seconds["alone"], strict=True)
    least = RESOLUTION * statistics.median(seconds["alone"])
    return 1000 * max(least, statistics.median(own - alone for own, alone in pairs))


def milliseconds(
    machine: Machine,
    argv: Sequence[object],
    stdout: int = subprocess.DEVNULL,
    succeeds: bool = True,
) -> float:
    """The time from a command's start to its exit."""
    with tempfile.TemporaryFile() as stderr:
        start = time.perf_counter()
        popen = machine.spawn(
            argv,
            env=machine.sandbox.environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
        )
        exited = os.pidfd_open(popen.pid)  # Popen.wait with a limit would poll.
        try:
            select.select([exited], [], [], TIME_LIMIT)
            elapsed = time.perf_counter() - start
        finally:
            os.close(exited)
            popen.kill()
            popen.wait()
        if (popen.returncode == 0) != succeeds or elapsed > TIME_LIMIT:
            stderr.seek(0)
            raise RuntimeError(f"status {popen.returncode} from {argv}:\n{stderr.read().decode()}")
    return elapsed * 1000


def peak_mib(job: Job) -> float:
    """Waits for a job to succeed, and returns its launcher's peak resident memory."""
    peak = 0.0

    def ended() -> bool:
        nonlocal peak
        with suppress(ValueError):  # It has just exited.
            peak = job.process.peak_mib
        return not job.running

    wait_until(ended, "the job did not end", TIME_LIMIT)
    job.wait().check()
    return peak
