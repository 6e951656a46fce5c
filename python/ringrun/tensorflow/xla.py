"""XLA cannot compile a call into Python, which every collective in a graph is."""

from typing import Any

import keras
import tensorflow as tf

from ringrun.core import job


def refuse_xla() -> None:
    if tf.__internal__.get_enclosing_xla_context() is not None:
        raise ValueError(
            "ringrun's operations cannot be compiled by XLA. Set jit_compile=False in "
            "model.compile() or tf.function(). An inner tf.function without collectives, such as "
            "the model's forward and backward pass, can still have jit_compile=True"
        )


def _keep_auto_from_choosing_xla() -> None:
    """Keras's jit_compile="auto" picks XLA wherever it sees a GPU, except under tf.distribute.

    It asks no optimizer, and cannot know what a custom train_step calls. So a ringrun job gets the
    same exception.
    """
    resolve = keras.Model._resolve_auto_jit_compile

    def resolve_outside_jobs(model: Any) -> bool:
        return not job.is_initialized() and bool(resolve(model))

    keras.Model._resolve_auto_jit_compile = resolve_outside_jobs


_keep_auto_from_choosing_xla()
