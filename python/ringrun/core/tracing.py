"""Where the time and the bytes go; see docs/timeline.md."""

import os
from typing import Literal, NamedTuple

from ringrun.core.process_sets import global_process_set
from ringrun.exceptions import AbortedError

Transport = Literal["shm", "tcp", "nccl"]

_TRANSPORTS: tuple[Transport, ...] = ("shm", "tcp", "nccl")
_world = global_process_set.communicator


class Traffic(NamedTuple):
    """The bytes that this rank has sent to one other. NCCL's are computed, not counted."""

    peer: int
    transport: Transport
    payload: int
    protocol: int


def start_timeline(file_path: str | os.PathLike[str], mark_cycles: bool = False) -> None:
    """Records all ranks in a file on the launcher's host. One rank's call is enough."""
    path = os.fsencode(file_path)
    if b"\0" in path:
        raise ValueError("a file name cannot contain a null character")
    try:
        _world().start_timeline(path, bool(mark_cycles))
    except AbortedError as error:
        raise OSError(*error.args) from None  # The job is unharmed.


def stop_timeline() -> None:
    """Ends this rank's recording. Ranks that did not start it stop with the last that did."""
    _world().stop_timeline()


def mark_step() -> None:
    """Ends a training step in the timeline. A distributed optimizer does this itself."""
    _world().mark_step()


def traffic() -> list[Traffic]:
    """What this rank has sent since init(), by peer and transport."""
    return [
        Traffic(peer, _TRANSPORTS[transport], payload, protocol)
        for peer, transport, payload, protocol in _world().traffic()
    ]
