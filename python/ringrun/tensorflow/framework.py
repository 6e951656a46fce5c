"""How TensorFlow's eager tensors reach the library: by DLPack, and always in host memory."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from ringrun.core.dispatch import Dispatcher
from ringrun.core.framework import NoCompression, Rounding

HOST = "/CPU:0"


def as_tensor(value: Any) -> tf.Tensor:
    tensor = tf.convert_to_tensor(value)
    # DLPack's exporter aborts the process on other types.
    if not (tensor.dtype.is_numeric or tensor.dtype.is_bool):
        raise TypeError(
            f"a tensor of {tensor.dtype.name} cannot be sent; use broadcast_object or "
            "allgather_object"
        )
    return tensor


class _TensorFlow:
    """Also passes NumPy arrays through, for the note that travels with a step's gradients."""

    plain_type = np.ndarray

    def lend(self, tensor: tf.Tensor) -> object:
        return tensor if type(tensor) is np.ndarray else tf.experimental.dlpack.to_dlpack(tensor)

    def contiguous(self, tensor: tf.Tensor) -> tf.Tensor:
        # TensorFlow does not tell which stream is still writing a GPU tensor.
        if type(tensor) is np.ndarray or ":CPU:" in tensor.backing_device:
            return tensor
        with tf.device(HOST):
            return tf.identity(tensor)

    def adopt(self, memory: Any, like: tf.Tensor) -> tf.Tensor:
        if type(like) is np.ndarray:
            return np.asarray(memory)
        return tf.experimental.dlpack.from_dlpack(memory.__dlpack__())

    def assign(self, target: tf.Tensor, source: tf.Tensor) -> NoReturn:
        raise TypeError("TensorFlow's tensors cannot be changed")

    def device(self, tensor: tf.Tensor) -> NoReturn:
        raise ValueError("the tensor is not in host memory")

    def integers(self, values: Sequence[int]) -> tf.Tensor:
        return tf.convert_to_tensor(values, tf.int32)


eager: Dispatcher[tf.Tensor] = Dispatcher(_TensorFlow())


def _convert(tensor: tf.Tensor, dtype: Any) -> tf.Tensor:
    tensor = tf.convert_to_tensor(tensor)
    return tf.cast(tensor, dtype) if tensor.dtype.is_floating else tensor


class Compression:
    none = NoCompression
    fp16 = Rounding(tf.float16, _convert)
    bf16 = Rounding(tf.bfloat16, _convert)
