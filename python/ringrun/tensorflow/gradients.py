"""Reduces the gradients of a training step, for tapes and for Keras's optimizers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ringrun.core.steps import Note, Step
from ringrun.tensorflow.collectives import reduce_slices
from ringrun.tensorflow.framework import as_tensor, eager
from ringrun.tensorflow.recorded import is_differentiable, record

# Up to here, a graph copies a tensor into a pack sooner than Python hands it over by itself.
_LARGEST_PACKED_BYTES = 64 << 10


def scale(gradient: Any, factor: float) -> Any:
    return tf.math.scalar_mul(factor, gradient)


def reduce_gradients(
    step: Step,
    gradients: Sequence[Any],
    sources: Sequence[Any],
    rates: Sequence[Any] = (),
    sparse_as_dense: bool = False,
) -> list[Any]:
    """A gradient that is None on every rank stays so."""
    dense, sparse = {}, {}
    for at, (gradient, source) in enumerate(zip(gradients, sources, strict=True)):
        if isinstance(gradient, tf.IndexedSlices) and not sparse_as_dense:
            sparse[at] = gradient
        elif gradient is not None:
            dense[at] = step.compression.compress(as_tensor(gradient))
        elif is_differentiable(source) and getattr(source, "trainable", True):
            dense[at] = step.compression.compress(tf.zeros_like(source))

    wanted = [gradient is not None for gradient in gradients]
    is_traced = not tf.executing_eagerly()

    def exchange(*values: tf.Tensor) -> list[tf.Tensor]:
        results: list[tf.Tensor] = []

        def allreduce(note: Note) -> Any:
            results.extend(eager.run(step.request, [*values[:-1], tf.constant(note)]))
            return results.pop().numpy()

        wanted[:] = step.exchange(allreduce, wanted, values[-1].numpy().tolist(), is_traced)
        return results

    packs = _Packs([tensor for tensor, _ in dense.values()])
    rate_vector = tf.convert_to_tensor([tf.cast(rate, tf.float32) for rate in rates], tf.float32)
    reduced, _ = record(step.request, packs.packed, exchange, [rate_vector])

    found = {
        at: step.compression.decompress(tensor, context)
        for (at, (_, context)), tensor in zip(dense.items(), packs.unpack(reduced), strict=True)
    }
    found.update(zip(sparse, reduce_slices(step.request, list(sparse.values())), strict=True))
    return [found.get(at) if is_wanted else None for at, is_wanted in enumerate(wanted)]


class _Packs:
    """Joins the small tensors of a graph into one vector for each type."""

    def __init__(self, tensors: Sequence[tf.Tensor]) -> None:
        self._shapes = [tensor.shape for tensor in tensors]
        by_type: dict[Any, list[int]] = defaultdict(list)
        self._alone: list[int] = []
        for at, tensor in enumerate(tensors):
            count = None if tf.executing_eagerly() else tensor.shape.num_elements()
            is_small = count is not None and count * tensor.dtype.size <= _LARGEST_PACKED_BYTES
            (by_type[tensor.dtype] if is_small else self._alone).append(at)
        self._packs = list(by_type.values())
        self.packed = [
            *(tf.concat([tf.reshape(tensors[at], [-1]) for at in pack], 0) for pack in self._packs),
            *(tensors[at] for at in self._alone),
        ]

    def unpack(self, packed: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        found = dict(zip(self._alone, packed[len(self._packs) :], strict=True))
        for pack, vector in zip(self._packs, packed, strict=False):
            parts = tf.split(vector, [self._shapes[at].num_elements() for at in pack])
            for at, part in zip(pack, parts, strict=True):
                found[at] = tf.reshape(part, self._shapes[at])
        return [found[at] for at in range(len(found))]
