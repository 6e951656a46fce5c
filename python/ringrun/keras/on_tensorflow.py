"""Keras's TensorFlow back end."""

import tensorflow as tf

from ringrun.tensorflow.framework import Compression as Compression
from ringrun.tensorflow.gradients import divide_by_size as divide_by_size
from ringrun.tensorflow.gradients import reduce_gradients as reduce_gradients
from ringrun.tensorflow.gradients import scale as scale
from ringrun.tensorflow.graph import Function, without_autograph
from ringrun.tensorflow.graph import original_error as original_error
from ringrun.tensorflow.recorded import tensors as tensors

compiled = tf.function(autograph=False)


def untraced(function: Function) -> Function:
    return without_autograph(function)


def confirm_results(weights: object) -> None:
    """They pass through the host, and so are complete already."""
