"""How PyTorch's tensors reach the library. Only DLPack is shared, so any release will do."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import dlpack

from ringrun import _native


class _CurrentStream:
    def __init__(self, tensor: Tensor) -> None:
        self._stream = torch.cuda.current_stream(tensor.device)
        self.stream: int = self._stream.cuda_stream

    def empty(self, like: Tensor, shape: tuple[int, ...]) -> Tensor:
        with torch.cuda.stream(self._stream):
            return like.new_empty(shape)

    def resume(self) -> None:
        current = torch.cuda.current_stream(self._stream.device)
        if current != self._stream:
            current.wait_stream(self._stream)


class Torch:
    plain_type = None
    # Tensor.__dlpack__ would take as long as a small allreduce.
    lend = staticmethod(dlpack.to_dlpack)  # type: ignore[attr-defined]
    device = _CurrentStream

    def contiguous(self, tensor: Tensor) -> Tensor:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"expected a torch.Tensor, not {type(tensor).__name__}")
        if tensor.layout is not torch.strided:
            raise ValueError("the tensor is sparse; use sparse_allreduce_async(), or to_dense()")
        return tensor.contiguous().resolve_conj().resolve_neg()

    def adopt(self, memory: Any, like: Tensor) -> Tensor:
        return dlpack.from_dlpack(memory.__dlpack__())

    def assign(self, target: Tensor, source: Tensor) -> None:
        target.detach().copy_(source.detach())

    def integers(self, values: Sequence[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.int32, device="cpu")


def shared_zeros(count: int, like: Tensor) -> Tensor:
    """A vector that an allreduce need not stage: in shared memory, or on the tensor's GPU."""
    if not like.is_cpu:
        return like.new_zeros(count)
    memory = _native.shared_bytes(count * like.element_size())
    return dlpack.from_dlpack(memory.__dlpack__()).view(like.dtype)
