"""Strikes a running job."""

import contextlib
import errno
import itertools
import signal
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tests.testbed import NamespaceCluster

from .census import WORKER, Census, Resident
from .scenario import Fault

LOG_DISK = "/run/home/logs"
PAUSE_SECONDS = 0.3

_NAMES = {"worker": WORKER, "agent": "ringrun-agent", "keeper": "rr-keeper"}


class Injector:
    def __init__(self, cluster: NamespaceCluster, census: Census) -> None:
        self._cluster = cluster
        self._census = census
        self.undo: Callable[[], object] = lambda: None  # Ends the latest freeze or cut.

    def mount_log_disk(self) -> None:
        options = "size=4m,nr_inodes=100"
        self._cluster.head.sh(f"mkdir {LOG_DISK}; mount -t tmpfs -o {options} tmpfs {LOG_DISK}")

    def find(self, fault: Fault) -> Resident | None:
        """The process that the fault is meant for, if that exists by now."""
        found = [each for each in self._census.take() if self._is_target(each, fault)]
        if fault.target == "worker" and found:
            return found[fault.pick % len(found)]
        # A child has its parent's name until it runs a program of its own.
        return found[-1] if found else None

    def _is_target(self, process: Resident, fault: Fault) -> bool:
        if fault.target in _NAMES:
            return (process.name, process.host) == (_NAMES[fault.target], fault.host)
        if fault.target == "ssh":
            words = process.words("cmdline")
            return process.name == "ssh" and fault.host in words and "-G" not in words
        if fault.target == "ssh master":
            return process.is_ssh_master and self._is_connected(process, fault.host)
        return process.name == "ringrun" and "--summary-json" in process.words("cmdline")

    def _is_connected(self, process: Resident, host: str) -> bool:
        octets = self._cluster[host].address.split(".")
        peer = bytes(map(int, reversed(octets))).hex().upper() + ":0016"
        with contextlib.suppress(OSError):
            rows = map(str.split, (process.folder / "net/tcp").read_text().splitlines())
            sockets = {Path(f"socket:[{row[9]}]") for row in rows if row[2] == peer}
            return any(each.readlink() in sockets for each in (process.folder / "fd").iterdir())
        return False

    def strike(self, fault: Fault, process: Resident) -> bool:
        """Returns false if it came too late. For a link or the disk, `process` is the launcher."""
        if fault.target == "disk":
            _fill(self._cluster.head.path(LOG_DISK))
        elif fault.target == "link":
            self._cluster.switch.sh(f"ip link set {fault.host} nomaster")
            self.undo = lambda: self._cluster.switch.connect([self._cluster[fault.host]])
        elif process.signal(signal.SIGKILL if fault.action == "kill" else signal.SIGSTOP):
            self.undo = lambda: process.signal(signal.SIGCONT)
        else:
            return False
        # Nothing is left to continue a keeper whose agent has gone.
        if fault.is_a("keeper", "freeze") and not self.find(replace(fault, target="agent")):
            self.undo()
            return False
        return True

    def end_pause(self) -> None:
        time.sleep(PAUSE_SECONDS)
        self.undo()


def _fill(disk: Path) -> None:
    """Leaves neither a block nor an inode."""
    for contents in (bytes(1 << 20), b""):
        try:
            for number in itertools.count():
                (disk / f"filler.{len(contents)}.{number}").write_bytes(contents)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
