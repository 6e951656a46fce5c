"""Ways to send fewer bytes in a reduction."""

import torch
from torch import Tensor

from ringrun.core.framework import NoCompression, Rounding


def _convert(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor.to(dtype) if tensor.is_floating_point() else tensor


class Compression:
    none = NoCompression
    fp16 = Rounding(torch.float16, _convert)
    bf16 = Rounding(torch.bfloat16, _convert)
