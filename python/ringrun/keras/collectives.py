"""Collectives on anything that Keras can convert to a tensor of its back end."""

from collections.abc import Iterable
from typing import Any

from keras import ops

from ringrun.core.framework import Compressor, NoCompression
from ringrun.core.process_sets import ProcessSet, global_process_set
from ringrun.core.request import BROADCAST, Average, Request
from ringrun.keras.backend import backend


@backend.untraced
def allreduce(
    value: Any,
    name: str | None = None,
    average: bool | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    op: int | None = None,
    compression: Compressor = NoCompression,
) -> Any:
    """Combines the values of all ranks, element by element. The default op is Average."""
    tensor, factors = ops.convert_to_tensor(value), (prescale_factor, postscale_factor)
    return backend.tensors.allreduce(tensor, average, name, compression, op, *factors)


@backend.untraced
def allgather(value: Any, name: str | None = None) -> Any:
    """Joins the values of all ranks along the first dimension, which may differ."""
    return backend.tensors.allgather(ops.convert_to_tensor(value), name)


@backend.untraced
def broadcast(value: Any, root_rank: int, name: str | None = None) -> Any:
    return backend.tensors.broadcast(ops.convert_to_tensor(value), root_rank, name)


@backend.untraced
def reducescatter(value: Any, name: str | None = None, op: int = Average) -> Any:
    """This rank's rows of an allreduce."""
    return backend.tensors.reducescatter(ops.convert_to_tensor(value), name, op=op)


@backend.untraced
def broadcast_variables(
    variables: Iterable[Any], root_rank: int, process_set: ProcessSet = global_process_set
) -> None:
    """Gives every rank the root's values, in one call."""
    if variables := list(variables):
        request = Request(BROADCAST, None, process_set, root=root_rank)
        values = backend.tensors.run(request, [ops.stop_gradient(each) for each in variables])
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)


def broadcast_global_variables(root_rank: int) -> None:
    raise RuntimeError(
        "Keras 3 keeps no list of global variables; use callbacks.BroadcastGlobalVariablesCallback "
        "or broadcast_variables(model.weights, 0)"
    )
