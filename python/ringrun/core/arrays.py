"""NumPy arrays, and those of any other library that speaks DLPack."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from ringrun import _native
from ringrun.core.collectives import Collectives
from ringrun.core.framework import NoCompression

_DLPACK_GPU_MEMORY = (2, 13)
_DLPACK_DEFAULT_STREAM = 1


def _library_of(array: Any) -> Any:
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    package = sys.modules.get(type(array).__module__.partition(".")[0])
    return package if hasattr(package, "from_dlpack") else np


class _DefaultStream:
    """DLPack cannot ask a library for its current stream, only make this one wait for it."""

    stream = 0

    def empty(self, like: Any, shape: tuple[int, ...]) -> Any:
        return _library_of(like).empty(shape, dtype=like.dtype, device=like.device)

    def resume(self) -> None:
        pass


class _Arrays:
    plain_type = np.ndarray

    def contiguous(self, array: Any) -> Any:
        if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
            return np.asarray(array, order="C")
        if _native.is_contiguous(self.lend(array)):
            return array
        return _library_of(array).from_dlpack(np.from_dlpack(array).copy())

    def lend(self, array: Any) -> object:
        if type(array) is not np.ndarray and array.__dlpack_device__()[0] in _DLPACK_GPU_MEMORY:
            return array.__dlpack__(stream=_DLPACK_DEFAULT_STREAM)
        return array

    def adopt(self, memory: Any, like: Any) -> Any:
        library = np if type(like) is np.ndarray else _library_of(like)
        return np.asarray(memory) if library is np else library.from_dlpack(memory)

    def assign(self, target: Any, source: Any) -> None:
        if not hasattr(target, "__dlpack__"):
            target = np.asarray(memoryview(target))
        target[...] = source

    def device(self, array: Any) -> _DefaultStream:
        return _DefaultStream()

    def integers(self, values: Sequence[int]) -> Any:
        return np.array(values, np.int32)


class _Float16:
    @staticmethod
    def compress(array: Any) -> tuple[Any, Any]:
        array = np.asarray(array)
        return array.astype(np.float16) if array.dtype.kind == "f" else array, array.dtype

    @staticmethod
    def decompress(array: Any, dtype: Any) -> Any:
        return array.astype(dtype, copy=False)


class Compression:
    none = NoCompression
    fp16 = _Float16


def shared_zeros(shape: int | Sequence[int], dtype: npt.DTypeLike = np.float32) -> npt.NDArray[Any]:
    """An array that the host's other ranks can map, so that allreduce_ need not stage it."""
    extents = tuple(np.atleast_1d(shape).tolist())
    memory = _native.shared_bytes(math.prod(extents) * np.dtype(dtype).itemsize)
    return np.asarray(memory).view(dtype).reshape(extents)


arrays: Collectives[Any] = Collectives(_Arrays())
