"""Collectives on any object that cloudpickle can serialize."""

import pickle
from typing import Any, TypeVar, cast

import numpy as np

from ringrun.core import job
from ringrun.core.arrays import arrays
from ringrun.core.process_sets import ProcessSet, global_process_set
from ringrun.core.request import ALLGATHER, Request, subname

Object = TypeVar("Object")


def serialize(obj: object) -> bytes:
    import cloudpickle  # It takes longer to import than all of ringrun.

    return cast(bytes, cloudpickle.dumps(obj))


def broadcast_bytes(
    data: bytes, root_rank: int, name: str | None, process_set: ProcessSet
) -> memoryview:
    """The root's `data`."""
    payload: Any = np.frombuffer(data, np.uint8)
    length = arrays.broadcast(len(data), root_rank, subname(name, "length"), process_set)
    if job.rank() != root_rank:
        payload = np.empty(length, np.uint8)
    return memoryview(arrays.broadcast(payload, root_rank, name, process_set))


def broadcast_object(
    obj: Object,
    root_rank: int = 0,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Object:
    """The object of `root_rank`. What the other ranks pass is ignored."""
    is_root = job.rank() == root_rank
    data = broadcast_bytes(serialize(obj) if is_root else b"", root_rank, name, process_set)
    return obj if is_root else cast(Object, pickle.loads(data))


def allgather_object(
    obj: Object, name: str | None = None, process_set: ProcessSet = global_process_set
) -> list[Object]:
    """The objects of all ranks, in rank order."""
    request = Request(ALLGATHER, name, process_set)
    [data], [lengths] = arrays.run_ragged(request, [np.frombuffer(serialize(obj), np.uint8)])
    return [pickle.loads(part.data) for part in np.split(data, np.cumsum(lengths[:-1], dtype=int))]
