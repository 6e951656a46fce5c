"""Test hosts made of Linux namespaces, and the switch that connects them."""

import contextlib
import ctypes
import functools
import os
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .machine import Machine, Sandbox, tool
from .processes import Process
from .ssh import Sshd, SshFiles

_UNSHARE = ("--net", "--mount", "--uts", "--ipc")
_UNSHARE_ALL = (*_UNSHARE, "--pid", "--fork", "--kill-child", "--mount-proc")
HOMES = "/run/home"


@functools.cache
def namespaces_available() -> bool:
    """True for root, unless it is in a container without privileges."""
    trial = subprocess.run([tool("unshare"), *_UNSHARE_ALL, "true"], capture_output=True)
    return trial.returncode == 0


def _set_pid_namespace(pid: int) -> None:
    with Path(f"/proc/{pid}/ns/pid").open("rb") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0) != 0:
            raise OSError(ctypes.get_errno(), "setns failed")


@contextlib.contextmanager
def _children_beside(pid: int) -> Iterator[None]:
    """nsenter --pid would fork, and stand between a test's signals and its command."""
    _set_pid_namespace(pid)
    try:
        yield
    finally:
        _set_pid_namespace(os.getpid())


class _Namespaces(Machine):
    """The namespaces of one process, the holder, which sets them up and then idles."""

    _holder: "subprocess.Popen[bytes]"
    _pid: int

    def _hold(self, parent: Machine, flags: Sequence[str], setup: str) -> None:
        # With SIGCHLD ignored, the kernel reaps the orphans that a namespace's init inherits.
        script = f"{setup}\necho\nexec env --ignore-signal=CHLD cat"
        self._holder = parent.spawn(
            [tool("unshare"), *flags, "sh", "-ec", script],
            env=self.sandbox.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._pid = self._holder.pid

    def wait_until_up(self) -> None:
        if not (self._holder.stdout and self._holder.stdout.readline()):
            raise RuntimeError("could not set up a test host's namespaces")

    def spawn(self, argv: Sequence[object], **options: Any) -> "subprocess.Popen[bytes]":
        enter = [tool("nsenter"), f"--target={self._pid}", *_UNSHARE]
        with _children_beside(self._pid):
            return super().spawn([*enter, *argv], **options)

    def path(self, path: str | Path) -> Path:
        """Where the test finds the file that this host calls `path`."""
        return Path(f"/proc/{self._pid}/root{path}")

    @property
    def network(self) -> str:
        """The name of its network namespace, as /proc/PID/ns/net gives it."""
        return os.readlink(f"/proc/{self._pid}/ns/net")

    def runs(self, process: Process) -> bool:
        try:
            return Path(f"/proc/{process.pid}/ns/net").samefile(f"/proc/{self._pid}/ns/net")
        except FileNotFoundError:
            return False

    def close(self) -> None:
        self._holder.communicate()


class Switch(_Namespaces):
    """A bridge with no route out, and the init whose end is the end of every host's processes."""

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__(sandbox)
        setup = f"""
            mount -t tmpfs -o mode=755 tmpfs /run
            mkdir /run/sshd {HOMES}
            ip link add switch up type bridge"""
        self._hold(Machine(sandbox), _UNSHARE_ALL, setup)
        self.wait_until_up()
        self._pid = Process(self._holder.pid).children()[0].pid

    def connect(self, hosts: Sequence["Host"]) -> None:
        self.sh(_ip(*(f"link set {host.name} master switch up" for host in hosts)))


def _ip(*commands: str) -> str:
    return f"printf '%s\\n' {shlex.join(commands)} | ip -batch -"


class Host(_Namespaces):
    """A host with its own network, name, mounts, /etc, /dev/shm and home directories.

    Its link is eth0. All other files are the real machine's, as on a cluster with NFS.
    """

    def __init__(
        self,
        switch: Switch,
        ssh: SshFiles,
        name: str,
        address: str,
        etc: Mapping[str, str],
        decoy: bool,
    ) -> None:
        super().__init__(switch.sandbox)
        self.name = name
        self.address = address
        self.sshds: dict[int, Sshd] = {}
        self._ssh = ssh

        private = f"/run/hosts/{name}"
        for file, text in etc.items():
            switch.write(switch.path(f"{private}/etc/{file}"), text)
        links = [
            "link set lo up",
            f"link add eth0 up type veth peer name {name} netns 1",
            f"address add {address}/24 dev eth0",
        ]
        if decoy:
            links[1:1] = [
                "link add docker0 up type bridge",
                "address add 198.51.100.1/24 dev docker0",
            ]
        setup = f"""
            hostname {name}
            cd {private}
            mkdir work cgroup
            mount -t overlay -o lowerdir=/etc,upperdir=etc,workdir=work overlay /etc
            mount -t tmpfs tmpfs /dev/shm
            mount -t tmpfs -o mode=755 tmpfs {HOMES}
            mkdir {HOMES}/root
            mount --rbind /sys/fs/cgroup cgroup
            mount -t sysfs sysfs /sys
            mount --rbind cgroup /sys/fs/cgroup
            {_ip(*links)}"""
        self._hold(switch, _UNSHARE, setup)

    def start_sshd(self, *settings: str, port: int = 22, wait: bool = True) -> Sshd:
        """Starts an sshd, in place of any that has this port."""
        if port in self.sshds:
            self.sshds[port].stop()
        log = self._ssh.folder / f"{self.name}-{port}.log"
        sshd = self.sshds[port] = Sshd(self, self._ssh, log, f"Port {port}", *settings)
        if wait:
            sshd.wait_until_listening()
        return sshd

    def add_user(self, name: str, shell: str = "sh") -> Path:
        """Adds a user who accepts the cluster's key, and returns the home directory."""
        home = Path(HOMES, name)
        passwd = self.path("/etc/passwd")
        accounts = passwd.read_text()
        uid = 2000 + accounts.count("\n")
        passwd.write_text(f"{accounts}{name}:*:{uid}:{uid}::{home}:{tool(shell)}\n")
        self.path(home).mkdir()
        os.chown(self.path(home), uid, uid)
        return home

    def hide(self, folder: Path | str) -> None:
        """Makes a folder empty on this host. What the host then writes there is its own."""
        self.sh(f"mount -t tmpfs -o mode=755 tmpfs {shlex.quote(str(folder))}")

    def rename_link(self, name: str) -> None:
        self.sh(_ip("link set eth0 down", f"link set eth0 name {name} up"))

    def firewall(self, hook: str, *rules: str) -> None:
        """Adds nftables rules to the "input" or "output" hook. Loopback traffic is exempt."""
        loopback = "iif lo accept" if hook == "input" else "oif lo accept"
        chain = "; ".join([f"type filter hook {hook} priority 0", loopback, *rules])
        self.run("nft", f"table inet testbed {{ chain {hook} {{ {chain}; }}; }}").check()

    def close(self) -> None:
        for sshd in self.sshds.values():
            sshd.stop()
        super().close()
