"""How MXNet's arrays reach the library: by DLPack, and always in host memory."""

from collections.abc import Sequence
from typing import Any, NoReturn

import mxnet as mx
import numpy as np
from mxnet.ndarray import NDArray

from ringrun.core.collectives import Collectives
from ringrun.core.framework import NoCompression, Rounding
from ringrun.core.request import Request


class _MXNet:
    plain_type = None
    # This form waits for the engine's pending reads of the array, as well as its writes.
    lend = staticmethod(mx.nd.to_dlpack_for_write)

    def contiguous(self, array: NDArray) -> NDArray:
        if not isinstance(array, NDArray):
            raise TypeError(f"expected an MXNet array, not {type(array).__name__}")
        if array.stype != "default":
            array = array.tostype("default")
        if array.context.device_type != "cpu":
            array = array.copyto(mx.cpu())
        array.wait_to_read()  # Raises the error of the operation that made it.
        try:
            self.lend(array)
        except mx.MXNetError:  # MKL-DNN has left it in a blocked layout.
            return _of_kind(mx.nd.array(array.asnumpy(), mx.cpu(), array.dtype), array)
        return array

    def adopt(self, memory: Any, like: NDArray) -> NDArray:
        return _of_kind(mx.nd.from_dlpack(memory.__dlpack__()), like)

    def assign(self, target: NDArray, source: NDArray) -> None:
        with mx.autograd.pause():
            source.copyto(target)

    def device(self, array: NDArray) -> NoReturn:
        raise ValueError("the array is not in host memory")

    def integers(self, values: Sequence[int]) -> NDArray:
        return mx.nd.array(values, mx.cpu(), np.int32)


def _of_kind(array: NDArray, like: NDArray) -> NDArray:
    return array.as_np_ndarray() if isinstance(like, mx.np.ndarray) else array


def _beside(results: Sequence[NDArray], inputs: Sequence[NDArray]) -> list[NDArray]:
    return [
        result if result.context == given.context else result.copyto(given.context)
        for result, given in zip(results, inputs, strict=True)
    ]


class _InContext(Collectives[NDArray]):
    def run(self, request: Request, inputs: Sequence[NDArray]) -> list[NDArray]:
        return _beside(super().run(request, inputs), inputs)

    def run_ragged(
        self, request: Request, inputs: Sequence[NDArray]
    ) -> tuple[list[NDArray], list[list[int]]]:
        results, rows = super().run_ragged(request, inputs)
        return _beside(results, inputs), rows


arrays = _InContext(_MXNet())


def _convert(array: NDArray, dtype: Any) -> NDArray:
    return array.astype(dtype, copy=False) if np.dtype(array.dtype).kind == "f" else array


class Compression:
    none = NoCompression
    fp16 = Rounding(np.float16, _convert)
