"""Keras's TensorFlow back end."""

import tensorflow as tf

from ringrun.tensorflow.framework import Compression
from ringrun.tensorflow.gradients import reduce_gradients, scale
from ringrun.tensorflow.graph import without_autograph as untraced
from ringrun.tensorflow.recorded import tensors

__all__ = ["Compression", "compiled", "reduce_gradients", "scale", "tensors", "untraced"]

compiled = tf.function(autograph=False)
