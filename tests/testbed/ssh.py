"""Keys and settings for the tests' own OpenSSH clients and servers."""

import subprocess
from pathlib import Path

from .job import MARKER
from .machine import Machine, tool
from .processes import Process, wait_until

# The default key exchange is post-quantum, and would take most of the suite's time.
QUICK_LOGIN = "KexAlgorithms curve25519-sha256"


def make_key(path: Path) -> Path:
    """Writes a private key to `path`, and its public key to `path`.pub."""
    subprocess.run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path


class SshFiles:
    """One user key and one host key, which every host of a cluster shares."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.user_key = make_key(folder / "user_key")
        self.host_key = make_key(folder / "host_key")
        self.known_hosts = folder / "known_hosts"
        self.known_hosts.write_text(f"* {Path(f'{self.host_key}.pub').read_text()}")
        self.config = folder / "ssh_config"
        self.config.touch(0o644)
        self.configure(
            "*",
            f"IdentityFile {self.user_key}",
            f"UserKnownHostsFile {self.known_hosts}",
            f"SendEnv {MARKER}",
        )

    def configure(self, hosts: str, *settings: str) -> None:
        """Adds a Host block to the client's configuration. It wins over earlier ones."""
        block = "\n  ".join([f"Host {hosts}", *settings])
        self.config.write_text(f"{block}\n{self.config.read_text()}")


class Sshd:
    """A real sshd. Its `settings`, as in sshd_config, win over the ones given here."""

    def __init__(self, machine: Machine, files: SshFiles, log: Path, *settings: str) -> None:
        defaults = [
            f"AuthorizedKeysFile {files.user_key}.pub",
            f"AcceptEnv {MARKER}",
            "PasswordAuthentication no",
            "KbdInteractiveAuthentication no",
            "PermitUserRC no",
            "StrictModes no",
            "PidFile none",
        ]
        options = [f"-o{setting}" for setting in (*settings, *defaults)]
        self._log = log
        with log.open("wb") as stream:
            self._popen = machine.spawn(
                [tool("sshd"), "-D", "-e", "-f", "/dev/null", "-h", files.host_key, *options],
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                start_new_session=True,
            )

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def wait_until_listening(self) -> None:
        wait_until(lambda: "Server listening" in self.log(), lambda: f"sshd: {self.log()}")

    def logins(self) -> int:
        return self.log().count("Accepted publickey")

    def connections(self) -> list[Process]:
        return [child for child in Process(self._popen.pid).children() if child.alive]

    def stop(self) -> None:
        """Stops listening. Connections stay open."""
        self._popen.kill()
        self._popen.wait()

    def disconnect(self) -> None:
        """Drops every connection, which also ends the clients' masters."""
        for process in Process(self._popen.pid).descendants():
            process.signal()
