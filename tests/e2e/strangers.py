"""Finds the listeners of a test's own job, and calls them as a stranger would.

The handshake here is written from docs/protocol.md, and shares no code with the product.
"""

import contextlib
import ctypes
import hashlib
import hmac
import os
import socket
import struct
from dataclasses import dataclass
from pathlib import Path

from tests.testbed import Process
from tests.testbed.processes import PATIENCE

GREETING = b"ringrun\x01"
NONCE, PROOF = 16, 32
OVERSIZED_FRAME = struct.pack("<BBHI", 0xB7, 3, 0, 0xFFFFFFFF)
CROWD = 300
# Well within the ten seconds after which a listener drops anyone.
AT_ONCE = 5

_TCP_LISTEN, _UNIX_LISTEN = "0A", "00010000"


@contextlib.contextmanager
def _network_of(process):
    def enter(namespace):
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0) != 0:
            raise OSError(ctypes.get_errno(), "setns failed")

    own, other = Path("/proc/thread-self/ns/net"), Path(f"/proc/{process.pid}/ns/net")
    with contextlib.ExitStack() as stack:
        if not own.samefile(other):
            stack.callback(enter, stack.enter_context(own.open("rb")))
            enter(stack.enter_context(other.open("rb")))
        yield


@dataclass(frozen=True)
class Listener:
    process: Process
    address: int | str  # A TCP port, or the name of a Unix socket.
    is_local: bool  # No other host can reach it.

    def connect(self):
        """From its own host, over loopback."""
        is_unix = isinstance(self.address, str)
        with _network_of(self.process):
            caller = socket.socket(socket.AF_UNIX if is_unix else socket.AF_INET)
        caller.settimeout(PATIENCE)
        caller.connect("\0" + self.address[1:] if is_unix else ("127.0.0.1", self.address))
        return caller


def listeners(job):
    """Those among the sockets that the job's processes hold, less ssh's."""
    found = []
    for process in job.processes():
        if process.name.startswith("ssh"):
            continue
        with contextlib.suppress(OSError):  # It has ended.
            found += _listeners_of(process)
    return found


def _listeners_of(process):
    folder = Path(f"/proc/{process.pid}")
    held = set()
    for descriptor in (folder / "fd").iterdir():
        with contextlib.suppress(OSError):
            held.add(os.readlink(descriptor))

    def rows(table, inode):
        path = folder / "net" / table
        lines = path.read_text().splitlines() if path.exists() else []
        return [row for row in map(str.split, lines) if f"socket:[{row[inode]}]" in held]

    for row in rows("tcp", 9) + rows("tcp6", 9):
        if row[3] == _TCP_LISTEN:
            address, port = row[1].split(":")
            yield Listener(process, int(port, 16), address == "0100007F")
    for row in rows("unix", 6):
        if row[3] == _UNIX_LISTEN:
            yield Listener(process, row[7], True)


def proof(secret, role, nonces, service):
    return hmac.digest(secret, role + nonces + service.encode(), hashlib.sha256)


def receive(caller, size):
    """Fewer bytes only if the listener hangs up."""
    received = b""
    with contextlib.suppress(ConnectionError):
        while len(received) < size and (more := caller.recv(size - len(received))):
            received += more
    return received


def greet(caller):
    """Returns both nonces, and the listener's proof."""
    nonce = os.urandom(NONCE)
    caller.sendall(GREETING + nonce)
    answer = receive(caller, NONCE + PROOF)
    assert len(answer) == NONCE + PROOF
    return nonce + answer[:NONCE], answer[NONCE:]


def last_words(caller, said):
    """Says that, and returns all that comes before the listener hangs up, which it must."""
    caller.settimeout(AT_ONCE)
    with contextlib.suppress(ConnectionError):
        caller.sendall(said)
    return receive(caller, 1 << 16)


def try_to_get_in(listener, secret, services):
    """Checks that only the secret gets an answer, and returns the listener's service."""
    with listener.connect() as member:
        nonces, claim = greet(member)
        [service] = [each for each in services if proof(secret, b"L", nonces, each) == claim]
        response = proof(secret, b"C", nonces, service)
        recording = GREETING + nonces[:NONCE] + response
        if "rank" in service:  # It reads no frames, and takes these bytes for a caller's name.
            member.sendall(response + OVERSIZED_FRAME)
            assert receive(member, 1) == b"+"
        else:
            answer = last_words(member, response + OVERSIZED_FRAME)
            assert service != "rendezvous" or b"over the limit" in answer

    forgeries = {
        "a wrong secret": lambda nonces, _: proof(bytes(32), b"C", nonces, service),
        "another listener's proof": lambda nonces, _: proof(secret, b"C", nonces, service + "0"),
        "its own proof": lambda _, claim: claim,
    }
    for name, forge in forgeries.items():
        with listener.connect() as caller:
            assert last_words(caller, forge(*greet(caller)) + OVERSIZED_FRAME) == b"", name
    with listener.connect() as caller:
        caller.sendall(recording[:-PROOF])
        assert receive(caller, NONCE + PROOF)[:NONCE] != nonces[NONCE:]
        assert last_words(caller, recording[-PROOF:] + OVERSIZED_FRAME) == b"", "a replay"
    with listener.connect() as caller:
        assert last_words(caller, OVERSIZED_FRAME + bytes(4 << 20)) == b""
    return service


def idle_crowd(listener):
    """A third say nothing, a third stop within the greeting, and a third after it."""
    for number in range(CROWD):
        caller = listener.connect()
        with contextlib.suppress(ConnectionError):
            caller.sendall([b"", GREETING[:3], GREETING + bytes(NONCE)][number % 3])
        yield caller
