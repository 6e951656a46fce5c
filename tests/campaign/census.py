"""The processes of one cluster, as its own /proc shows them. No other can be seen or signalled."""

import contextlib
import os
import signal
from dataclasses import dataclass
from pathlib import Path

from tests.testbed import NamespaceCluster

WORKER = "campaign_worker"


@dataclass(frozen=True)
class Resident:
    folder: Path
    name: str
    host: str

    @property
    def pid(self) -> int:
        return int(self.folder.name)

    def words(self, file: str) -> list[str]:
        """Of "cmdline" or "environ"."""
        with contextlib.suppress(OSError):
            return os.fsdecode((self.folder / file).read_bytes()).split("\0")
        return []

    @property
    def is_ssh_master(self) -> bool:
        return self.name == "ssh" and "[mux]" in " ".join(self.words("cmdline"))

    @property
    def is_of_program(self) -> bool:
        return self.name in (WORKER, "sleep")

    def signal(self, number: int) -> bool:
        """Returns false if it has gone."""
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            descriptor = os.open(self.folder, os.O_DIRECTORY)
            try:
                signal.pidfd_send_signal(descriptor, number)
                return True
            finally:
                os.close(descriptor)
        return False


class Census:
    def __init__(self, cluster: NamespaceCluster) -> None:
        self._proc = cluster.switch.path("/proc")
        self._hosts = {host.network: name for name, host in cluster.hosts.items()}
        self._fixtures = set(os.listdir(self._proc))

    def take(self) -> list[Resident]:
        """Whatever has started since the cluster was made and still lives, newest first."""
        found = []
        for pid in sorted(map(int, set(os.listdir(self._proc)) - self._fixtures), reverse=True):
            folder = self._proc / str(pid)
            # A zombie has no namespaces.
            with contextlib.suppress(OSError):
                host = self._hosts.get(os.readlink(folder / "ns/net"))
                name = (folder / "comm").read_text().strip()
                if host and not name.startswith("sshd"):
                    found.append(Resident(folder, name, host))
        return found
