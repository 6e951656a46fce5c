"""Reduces the gradients of a training step, for tapes and for Keras's optimizers."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ringrun.core import job
from ringrun.core.process_sets import ProcessSet
from ringrun.core.request import Adasum
from ringrun.core.steps import Note, Step
from ringrun.tensorflow.collectives import reduce_slices
from ringrun.tensorflow.framework import as_tensor, eager
from ringrun.tensorflow.queries import size_of
from ringrun.tensorflow.recorded import is_differentiable, record

# Up to here, a graph copies a tensor into a pack sooner than Python hands it over by itself.
_LARGEST_PACKED_BYTES = 64 << 10
# Tensors of one shape need no reshaping. From this many, that pays for a pack of their own.
_FEWEST_STACKED = 16


def scale(gradient: Any, factor: float) -> Any:
    return tf.math.scalar_mul(factor, gradient)


def divide_by_size(gradient: Any, process_set: ProcessSet) -> Any:
    if job.is_elastic():  # A graph must then ask for the size each time.
        return scale(gradient, tf.cast(1 / size_of(process_set), gradient.dtype))
    return scale(gradient, 1 / len(process_set.ranks))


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
            results.extend(eager.run(step.request, [*values[:-1], note]))
            return results.pop()

        wanted[:] = step.exchange(allreduce, wanted, values[-1].numpy().tolist(), is_traced)
        return results

    # Adasum weighs each tensor by itself.
    may_pack = is_traced and step.request.op != Adasum
    packs = _Packs([tensor for tensor, _ in dense.values()], may_pack)
    rate_vector = tf.convert_to_tensor([tf.cast(rate, tf.float32) for rate in rates], tf.float32)
    reduced, _ = record(step.request, packs.packed, exchange, [rate_vector])

    found = {
        at: step.compression.decompress(tensor, context)
        for (at, (_, context)), tensor in zip(dense.items(), packs.unpack(reduced), strict=True)
    }
    found.update(zip(sparse, reduce_slices(step.request, list(sparse.values())), strict=True))
    return [found.get(at) if is_wanted else None for at, is_wanted in enumerate(wanted)]


def _is_small(tensor: tf.Tensor) -> bool:
    count = tensor.shape.num_elements()
    return count is not None and count * tensor.dtype.size <= _LARGEST_PACKED_BYTES


class _Packs:
    """Joins a graph's small tensors: a stack for each common shape, and a vector for each type."""

    def __init__(self, tensors: Sequence[tf.Tensor], may_pack: bool) -> None:
        self._shapes = [tensor.shape for tensor in tensors]
        kinds = {
            at: (tensor.dtype, tuple(tensor.shape))
            for at, tensor in enumerate(tensors)
            if may_pack and _is_small(tensor)
        }
        counts = Counter(kinds.values())
        self._alone = [at for at in range(len(tensors)) if at not in kinds]
        self._stacks: dict[object, list[int]] = defaultdict(list)
        self._vectors: dict[object, list[int]] = defaultdict(list)
        for at, kind in kinds.items():
            is_common = counts[kind] >= _FEWEST_STACKED
            (self._stacks[kind] if is_common else self._vectors[kind[0]]).append(at)
        self.packed = [tensors[at] for at in self._alone]
        for pack in self._stacks.values():
            self.packed.append(tf.stack([tensors[at] for at in pack]))
        for pack in self._vectors.values():
            self.packed.append(tf.concat([tf.reshape(tensors[at], [-1]) for at in pack], 0))

    def unpack(self, packed: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        remaining = iter(packed)
        found = {at: next(remaining) for at in self._alone}
        for pack in self._stacks.values():
            found.update(zip(pack, tf.unstack(next(remaining), len(pack)), strict=True))
        for pack in self._vectors.values():
            parts = tf.split(next(remaining), [self._shapes[at].num_elements() for at in pack])
            for at, part in zip(pack, parts, strict=True):
                found[at] = tf.reshape(part, self._shapes[at])
        return [found[at] for at in range(len(found))]
