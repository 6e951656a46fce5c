"""The object helpers, with the signatures that Horovod gives them in TensorFlow."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ringrun.core import objects
from ringrun.core.objects import Object
from ringrun.core.process_sets import ProcessSet, global_process_set


def require_eager(session: Any) -> None:
    if session is not None:
        raise ValueError("TensorFlow 1 sessions are not supported; leave `session` out")
    # It would run only while tracing, which the ranks need not do together.
    if tf.inside_function():
        raise RuntimeError("objects cannot be sent inside a tf.function; send them before the call")


def broadcast_object(
    obj: Object,
    root_rank: int = 0,
    session: None = None,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Object:
    """The object of `root_rank`. What the other ranks pass is ignored."""
    require_eager(session)
    return objects.broadcast_object(obj, root_rank, name, process_set)


def broadcast_object_fn(
    root_rank: int = 0,
    session: None = None,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Callable[[Object], Object]:
    return lambda obj: broadcast_object(obj, root_rank, session, name, process_set)


def allgather_object(
    obj: Object,
    session: None = None,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> list[Object]:
    """The objects of all ranks, in rank order."""
    require_eager(session)
    return objects.allgather_object(obj, name, process_set)


def broadcast_global_variables(root_rank: int) -> None:
    raise RuntimeError(
        "TensorFlow 2 keeps no list of global variables; use broadcast_variables(variables, 0)"
    )
