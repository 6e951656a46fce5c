"""Horovod's collectives for TensorFlow, which work eagerly and inside tf.function.

The `device_` and `ignore_name_scope` arguments have no effect: tensors cross in host memory, and a
name never includes the scope.
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ringrun.core import job
from ringrun.core.framework import Compressor, NoCompression
from ringrun.core.process_sets import ProcessSet, global_process_set
from ringrun.core.request import ALLREDUCE, BROADCAST, Average, Request, Sum, choose_op, subname
from ringrun.tensorflow import graph
from ringrun.tensorflow.framework import as_tensor
from ringrun.tensorflow.graph import without_autograph
from ringrun.tensorflow.queries import size_of
from ringrun.tensorflow.recorded import tensors as _tensors


def reduce_slices(request: Request, parts: Sequence[tf.IndexedSlices]) -> list[tf.IndexedSlices]:
    """The sum or average of each of these, as all ranks' rows."""
    if not parts:
        return []
    if request.op not in (Sum, Average):
        raise ValueError("IndexedSlices need op=Sum or op=Average; convert them to tensors first")
    gathered = _tensors.grouped_allgather(
        [*(part.values for part in parts), *(tf.cast(part.indices, tf.int64) for part in parts)],
        subname(request.name, "slices"),
        request.process_set,
    )
    factor = tf.constant(request.prescale * request.postscale, tf.float64)
    if request.op == Average:
        factor /= tf.cast(size_of(request.process_set), tf.float64)
    return [
        tf.IndexedSlices(
            _scaled(values, factor), tf.cast(indices, part.indices.dtype), part.dense_shape
        )
        for part, values, indices in zip(parts, gathered, gathered[len(parts) :], strict=False)
    ]


def _scaled(values: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    exact = tf.float64 if values.dtype.is_integer else values.dtype
    return tf.cast(tf.cast(values, exact) * tf.cast(factor, exact), values.dtype)


@without_autograph
def grouped_allreduce(
    tensors: Sequence[Any],
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Compressor = NoCompression,
    op: int | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
    ignore_name_scope: bool = False,
    name: str | None = None,
) -> list[Any]:
    op = choose_op(average, op)
    request = Request(ALLREDUCE, name, process_set, op, prescale_factor, postscale_factor)
    dense = [as_tensor(each) for each in tensors if not isinstance(each, tf.IndexedSlices)]
    sparse = [each for each in tensors if isinstance(each, tf.IndexedSlices)]
    reduced = iter(_tensors.run_compressed(request, dense, compression))
    gathered = iter(reduce_slices(request, sparse))
    return [next(gathered if isinstance(each, tf.IndexedSlices) else reduced) for each in tensors]


@without_autograph
def allreduce(
    tensor: Any,
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Compressor = NoCompression,
    op: int | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
    ignore_name_scope: bool = False,
) -> Any:
    """Combines a tensor, a variable or IndexedSlices over all ranks. The default op is Average."""
    factors = prescale_factor, postscale_factor
    return grouped_allreduce(
        [tensor], average, "", "", compression, op, *factors, process_set, name=name
    )[0]


@without_autograph
def allgather(
    tensor: Any,
    name: str | None = None,
    ignore_name_scope: bool = False,
    process_set: ProcessSet = global_process_set,
) -> tf.Tensor:
    """Joins the tensors of all ranks along the first dimension, which may differ."""
    return _tensors.allgather(tensor, name, process_set)


@without_autograph
def grouped_allgather(
    tensors: Sequence[Any],
    name: str | None = None,
    ignore_name_scope: bool = False,
    process_set: ProcessSet = global_process_set,
) -> list[tf.Tensor]:
    return _tensors.grouped_allgather(tensors, name, process_set)


@without_autograph
def broadcast(
    tensor: Any,
    root_rank: int,
    name: str | None = None,
    ignore_name_scope: bool = False,
    process_set: ProcessSet = global_process_set,
) -> tf.Tensor:
    """The tensor of `root_rank`, which is a rank of the job even in a process set."""
    return _tensors.broadcast(tensor, root_rank, name, process_set)


@without_autograph
def broadcast_(
    variables: Sequence[Any],
    root_rank: int,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> list[tf.Tensor]:
    """Assigns the root's values to TensorFlow or Keras variables, and returns those values."""
    variables = list(variables)
    if not all(hasattr(variable, "assign") for variable in variables):
        raise ValueError("expected a list of variables; use broadcast() for a tensor")
    values = _tensors.run(Request(BROADCAST, name, process_set, root=root_rank), variables)
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
    return values


@without_autograph
def broadcast_variables(
    variables: Sequence[Any],
    root_rank: int,
    process_set: ProcessSet = global_process_set,
    inplace: bool = False,
) -> None:
    """Gives every rank the root's values, in one call. `inplace` has no effect."""
    broadcast_(variables, root_rank, process_set=process_set)


@without_autograph
def alltoall(
    tensor: Any,
    splits: Any = None,
    name: str | None = None,
    ignore_name_scope: bool = False,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """Sends the next `splits[r]` rows to each rank r, or equal shares, and joins what arrives.

    With `splits`, it returns that and the number of rows from each rank.
    """
    return _tensors.alltoall(tensor, splits, name, process_set)


@without_autograph
def reducescatter(
    tensor: Any,
    device_dense: str = "",
    compression: Compressor = NoCompression,
    op: int = Average,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
    ignore_name_scope: bool = False,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> tf.Tensor:
    """This rank's rows of an allreduce. The first (rows mod size) ranks get one more."""
    factors = prescale_factor, postscale_factor
    return _tensors.reducescatter(as_tensor(tensor), name, compression, op, process_set, *factors)


@without_autograph
def grouped_reducescatter(
    tensors: Sequence[Any],
    device_dense: str = "",
    compression: Compressor = NoCompression,
    op: int = Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> list[tf.Tensor]:
    inputs, factors = list(map(as_tensor, tensors)), (prescale_factor, postscale_factor)
    return _tensors.grouped_reducescatter(inputs, None, compression, op, process_set, *factors)


@without_autograph
def join() -> tf.Tensor:
    """For a rank that has run out of data: adds zeros to the other ranks' allreduces until all
    have called this. Returns the last rank to do so."""
    [last] = graph.call(lambda: [tf.constant(job.join())], [], [tf.int32])
    return tf.reshape(last, ())
