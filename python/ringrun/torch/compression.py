"""Ways to send fewer bytes in a reduction."""

import torch
from torch import Tensor

from ringrun.core.framework import NoCompression


class Rounding:
    """Sends floating-point tensors in a shorter type."""

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype

    def compress(self, tensor: Tensor) -> tuple[Tensor, torch.dtype]:
        return tensor.to(self._dtype) if tensor.is_floating_point() else tensor, tensor.dtype

    def decompress(self, tensor: Tensor, dtype: torch.dtype) -> Tensor:
        return tensor.to(dtype)


class Compression:
    none = NoCompression
    fp16 = Rounding(torch.float16)
    bf16 = Rounding(torch.bfloat16)
