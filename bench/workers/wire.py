"""The floor under a training step on two hosts: a bare socket that carries the gradients' bytes."""

from __future__ import annotations  # The real Horovod comes with Python 3.9.

import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from bench.workers.turns import Once


def connect(rank: int, from_rank_0: Callable[[int], int]) -> socket.socket:
    host = os.environ["MASTER_ADDR"]
    if rank == 0:
        with socket.create_server((host, 0)) as server:
            from_rank_0(server.getsockname()[1])
            link, _ = server.accept()
    else:
        link = socket.create_connection((host, from_rank_0(0)))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.setblocking(False)
    return link


def with_exchange(step: Once, link: socket.socket, size: int) -> Once:
    """The step, and then a swap of `size` bytes with the other rank."""
    sent, received = memoryview(bytearray(os.urandom(size))), memoryview(bytearray(size))

    def once() -> float:
        seconds = step()
        start = time.perf_counter()
        unsent, room = sent, received
        while unsent or room:
            with suppress(BlockingIOError):
                unsent = unsent[link.send(unsent) :] if unsent else unsent
            with suppress(BlockingIOError):
                room = room[link.recv_into(room) :] if room else room
        return seconds + time.perf_counter() - start

    return once
