"""Puts the figures, the machine and the peers' versions into docs/performance.md."""

import os
import platform
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from bench import plots
from bench.figures import Figure, Race, Sweep
from bench.tables import as_markdown, worst_first
from tests.testbed import ROOT
from tests.testbed.environments import python_in
from tests.testbed.mpi import find_mpi

PAGE = ROOT / "docs" / "performance.md"
_START, _END = "<!-- scripts/bench --publish writes from here -->", "<!-- to here -->"


def _version(*command: object) -> str:
    text = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return str(re.findall(r"\d+\.\d+\.\d+", text.stdout)[0])


def _package(environment: str, name: str) -> str:
    code = f"from importlib.metadata import version; print(version({name!r}))"
    return _version(python_in(environment), "-c", code)


def _setting() -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    kernel = ".".join(platform.release().split(".")[:2])
    peers = {
        "Open MPI": _version(find_mpi("debian-openmpi").mpirun, "--version"),
        "MPICH": _version(find_mpi("debian-mpich").mpirun, "--version"),
        "conda-forge's MPICH": _version(find_mpi("conda-mpich").mpirun, "--version"),
        "mpi4py": _package("mpi4py", "mpi4py"),
        "PyTorch": _package("torch", "torch"),
        "TensorFlow": _package("tensorflow", "tensorflow-cpu"),
        "Horovod": f"{_package('horovod', 'horovod')} on PyTorch {_package('horovod', 'torch')}",
    }
    return (
        f"- Machine: {len(os.sched_getaffinity(0))} cores of {(*processor, platform.machine())[0]}"
        f", {platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {kernel}.\n"
        f"- Peers: {', '.join(map(' '.join, peers.items()))}.\n"
    )


def publish(figures: Sequence[Figure]) -> None:
    plots.draw_races(worst_first(figures, Race), PAGE.with_name("performance-peers.png"))
    plots.draw_sweeps(worst_first(figures, Sweep), PAGE.with_name("performance-sizes.png"))
    text = PAGE.read_text()
    before, after = text[: text.index(_START)], text[text.index(_END) :]
    PAGE.write_text(f"{before}{_START}\n\n{_setting()}\n{as_markdown(figures)}{after}")
