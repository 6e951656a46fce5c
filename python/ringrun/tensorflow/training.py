"""The distributed tape and optimizer. docs/tensorflow.md describes their arguments."""

from functools import partial
from typing import Any

import tensorflow as tf

from ringrun.core.framework import Compressor, NoCompression
from ringrun.core.process_sets import ProcessSet, global_process_set
from ringrun.core.request import Adasum, Average, Sum
from ringrun.core.steps import LocalVariables, Step
from ringrun.tensorflow.gradients import divide_by_size, reduce_gradients
from ringrun.tensorflow.graph import without_autograph


class PartialDistributedGradientTape:
    """A tape whose gradient() combines the ranks' gradients, except those of `local_layers`."""

    @without_autograph
    def __init__(
        self,
        gradtape: tf.GradientTape,
        device_dense: str = "",
        device_sparse: str = "",
        compression: Compressor = NoCompression,
        sparse_as_dense: bool = False,
        op: int = Average,
        gradient_predivide_factor: float = 1.0,
        num_groups: int = 0,
        groups: Any = None,
        process_set: ProcessSet = global_process_set,
        local_layers: Any = None,
        scale_local_gradients: bool = True,
    ) -> None:
        if not isinstance(gradtape, tf.GradientTape):
            raise ValueError(f"expected a plain tf.GradientTape, not {type(gradtape).__name__}")
        if op not in (Average, Sum, Adasum):
            raise ValueError("a tape's op must be Average, Sum or Adasum")
        step = Step(op, gradient_predivide_factor, compression, process_set)
        self._tape = gradtape
        self._reduce = partial(reduce_gradients, step, sparse_as_dense=sparse_as_dense)
        self._process_set = process_set
        self._local = LocalVariables(local_layers, scale_local_gradients)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tape, name)

    def __enter__(self) -> "PartialDistributedGradientTape":
        self._tape.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._tape.__exit__(*error)

    def register_local_source(self, source: Any) -> None:
        """Leaves the gradient of this variable out of the reduction."""
        self._local.add(source)

    @without_autograph
    def gradient(self, target: Any, sources: Any, *arguments: Any, **options: Any) -> Any:
        local = self._tape.gradient(target, sources, *arguments, **options)
        reduced = self._local.reduce_others(
            tf.nest.flatten(local),
            tf.nest.flatten(sources),
            self._reduce,
            divide_by_size,
            self._process_set,
        )
        return tf.nest.pack_sequence_as(local, reduced)


@without_autograph
def DistributedGradientTape(
    gradtape: tf.GradientTape,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Compressor = NoCompression,
    sparse_as_dense: bool = False,
    op: int = Average,
    gradient_predivide_factor: float = 1.0,
    num_groups: int = 0,
    groups: Any = None,
    process_set: ProcessSet = global_process_set,
    scale_local_gradients: bool = True,
) -> PartialDistributedGradientTape:
    """A tape whose gradient() combines the gradients of all ranks."""
    return PartialDistributedGradientTape(
        gradtape,
        compression=compression,
        sparse_as_dense=sparse_as_dense,
        op=op,
        gradient_predivide_factor=gradient_predivide_factor,
        process_set=process_set,
        scale_local_gradients=scale_local_gradients,
    )


def DistributedOptimizer(
    optimizer: Any,
    name: str | None = None,
    use_locking: bool = False,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Compressor = NoCompression,
    sparse_as_dense: bool = False,
    backward_passes_per_step: int = 1,
    op: int = Average,
    gradient_predivide_factor: float = 1.0,
    average_aggregated_gradients: bool = False,
    num_groups: int = 0,
    groups: Any = None,
    process_set: ProcessSet = global_process_set,
    scale_local_gradients: bool = True,
    *,
    check_learning_rates: bool = True,
) -> Any:
    """ringrun.keras.DistributedOptimizer, with the arguments in another order."""
    import ringrun.keras  # It imports this package in turn.

    return ringrun.keras.DistributedOptimizer(
        optimizer,
        compression=compression,
        sparse_as_dense=sparse_as_dense,
        gradient_predivide_factor=gradient_predivide_factor,
        op=op,
        backward_passes_per_step=backward_passes_per_step,
        average_aggregated_gradients=average_aggregated_gradients,
        process_set=process_set,
        scale_local_gradients=scale_local_gradients,
        check_learning_rates=check_learning_rates,
    )
