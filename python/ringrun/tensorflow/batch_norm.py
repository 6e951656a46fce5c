"""Batch normalization over the batches of all ranks."""

from typing import Any

import keras
import tensorflow as tf

from ringrun.core.process_sets import ProcessSet, find, global_process_set
from ringrun.core.request import Sum
from ringrun.tensorflow.collectives import allreduce
from ringrun.tensorflow.graph import without_autograph


class SyncBatchNormalization(keras.layers.BatchNormalization):
    """BatchNormalization with the statistics of all ranks. Batch sizes may differ."""

    def __init__(
        self,
        *arguments: Any,
        fused: bool | None = False,
        process_set: ProcessSet = global_process_set,
        **options: Any,
    ) -> None:
        if fused:
            raise ValueError("SyncBatchNormalization cannot be fused; leave `fused` out")
        super().__init__(*arguments, **options)
        self.process_set = process_set

    def get_config(self) -> dict[str, Any]:
        ranks = None if self.process_set is global_process_set else list(self.process_set.ranks)
        return {**super().get_config(), "process_set": ranks}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "SyncBatchNormalization":
        return cls(**{**config, "process_set": find(config.get("process_set"))})

    @without_autograph
    def _moments(self, inputs: tf.Tensor, mask: Any) -> tuple[tf.Tensor, tf.Tensor]:
        # Sums, so that a rank that has joined adds nothing. In float64, since the variance is then
        # a small difference of large numbers.
        mean, variance = (tf.cast(each, tf.float64) for each in super()._moments(inputs, mask))
        if mask is None:
            count = tf.size(inputs, tf.int64) // inputs.shape[self.axis]
        else:
            count = tf.math.count_nonzero(tf.broadcast_to(mask, tf.shape(inputs)[:-1]))
        mean, variance = (tf.where(count > 0, each, 0.0) for each in (mean, variance))
        local = tf.stack([tf.ones_like(mean), mean, variance + mean * mean])
        sums = allreduce(local * tf.cast(count, tf.float64), op=Sum, process_set=self.process_set)
        _, mean, square = tf.unstack(sums / tf.maximum(sums[0], 1))
        variance = tf.maximum(square - mean * mean, 0)
        return tf.cast(mean, inputs.dtype), tf.cast(variance, inputs.dtype)


keras.saving.register_keras_serializable("ringrun")(SyncBatchNormalization)
