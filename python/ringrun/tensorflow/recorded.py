"""The core's collectives as TensorFlow operations, with shapes and gradients."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ringrun.core.collectives import Collectives
from ringrun.core.gradients import input_gradients
from ringrun.core.request import ALLGATHER, ALLREDUCE, ALLTOALL, BROADCAST, Request
from ringrun.tensorflow import graph
from ringrun.tensorflow.framework import as_tensor, eager

Rows = list[list[Any]]  # For each output, the rows that it got from each rank.


def is_differentiable(tensor: tf.Tensor) -> bool:
    dtype = tf.as_dtype(tensor.dtype)
    return bool(dtype.is_floating or dtype.is_complex)


def _is_ragged(request: Request) -> bool:
    return request.collective in (ALLGATHER, ALLTOALL)


def _exchange(request: Request) -> graph.Call:
    def exchange(*values: tf.Tensor) -> list[tf.Tensor]:
        if not _is_ragged(request):
            return eager.run(request, values)
        ready = request
        if request.splits is not None:
            ready, values = request._replace(splits=values[-1].numpy().tolist()), values[:-1]
        outputs, rows = eager.run_ragged(ready, values)
        return [*outputs, tf.constant(rows, tf.int32)]

    return exchange


def record(
    request: Request,
    inputs: Sequence[tf.Tensor],
    exchange: graph.Call,
    more_inputs: Sequence[tf.Tensor] = (),
) -> tuple[list[tf.Tensor], Rows]:
    """Has `exchange` carry out the request, and tells TensorFlow its shapes and its gradient."""
    rows: Rows = []
    members = request.process_set

    def forward(*values: tf.Tensor) -> list[tf.Tensor]:
        types = [value.dtype for value in values] + [tf.int32] * _is_ragged(request)
        name = (request.name, members) if request.name else None
        if request.splits is not None:
            graph.bind_to_present_ranks()
        outputs = graph.call(exchange, [*values, *more_inputs], types, name)
        if _is_ragged(request):
            table = tf.reshape(outputs.pop(), [len(values), -1])
            rows.extend(tf.unstack(row, len(members.ranks)) for row in tf.unstack(table))
        if not tf.executing_eagerly():
            keeps_shape = request.collective in (ALLREDUCE, BROADCAST)
            for output, value in zip(outputs, values, strict=True):
                any_rows = tf.TensorShape([None]).concatenate(value.shape[1:])
                output.set_shape(value.shape if keeps_shape else any_rows)
        return outputs

    def backward(*gradients: Any) -> list[Any]:
        if request.collective != ALLREDUCE:
            graph.bind_to_present_ranks()
        wanted = [at for at, tensor in enumerate(inputs) if is_differentiable(tensor)]
        found = input_gradients(
            tensors,
            request,
            [rows[at] for at in wanted] if rows else [],
            [tf.convert_to_tensor(_or_zeros(gradients[at], outputs[at])) for at in wanted],
        )
        by_index = dict(zip(wanted, found, strict=True))
        return [
            _completed(by_index[at], tensor, request) if at in by_index else None
            for at, tensor in enumerate(inputs)
        ]

    if any(map(is_differentiable, inputs)):
        outputs = list(tf.custom_gradient(lambda *values: (forward(*values), backward))(*inputs))
    else:
        outputs = forward(*inputs)
    return outputs, rows


def _or_zeros(gradient: Any, like: tf.Tensor) -> Any:
    return tf.zeros_like(like) if gradient is None else gradient


def _completed(part: Any, like: tf.Tensor, request: Request) -> tf.Tensor:
    if request.collective == ALLTOALL:
        return tf.concat([part, tf.zeros_like(like[tf.shape(part)[0] :])], 0)
    return _or_zeros(part, like)


class _Recorded(Collectives[tf.Tensor]):
    def run(self, request: Request, inputs: Sequence[Any]) -> list[tf.Tensor]:
        return self.run_ragged(request, inputs)[0]

    def run_ragged(self, request: Request, inputs: Sequence[Any]) -> tuple[list[tf.Tensor], Rows]:
        if not inputs:
            return [], []
        splits = [] if request.splits is None else [tf.convert_to_tensor(request.splits)]
        return record(request, list(map(as_tensor, inputs)), _exchange(request), splits)


tensors = _Recorded(eager.framework)
