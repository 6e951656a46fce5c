"""The collectives on tensors: with autograd, and for sparse tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ringrun.core.collectives import Collectives
from ringrun.core.gradients import input_gradients
from ringrun.core.process_sets import ProcessSet, global_process_set
from ringrun.core.request import ALLGATHER, ALLTOALL, Average, Request, Sum
from ringrun.torch.framework import Torch


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, request: Request, rows: list[list[int]], *inputs: Tensor) -> Any:
        if request.collective in (ALLGATHER, ALLTOALL):
            outputs, rows[:] = Collectives.run_ragged(tensors, request, inputs)
        else:
            outputs = Collectives.run(tensors, request, inputs)
        context.request, context.rows = request, rows
        context.shapes = [tensor.shape for tensor in inputs]
        return tuple(outputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        found = input_gradients(tensors, context.request, context.rows, gradients)
        return None, None, *map(_completed, found, gradients, context.shapes)


def _completed(part: Tensor | None, like: Tensor, shape: torch.Size) -> Tensor:
    if part is None:
        return like.new_zeros(shape)
    if part.shape == shape:
        return part
    return torch.cat([part, part.new_zeros(shape[0] - len(part), *shape[1:])])


def _needs_gradient(inputs: Sequence[Tensor]) -> bool:
    for tensor in inputs:
        if getattr(tensor, "requires_grad", False):
            return torch.is_grad_enabled()
    return False


class _Differentiable(Collectives[Tensor]):
    def run(self, request: Request, inputs: Sequence[Tensor]) -> list[Tensor]:
        inputs = tuple(inputs)  # It may be a generator, such as model.parameters().
        if _needs_gradient(inputs):
            return self.run_ragged(request, inputs)[0]
        return super().run(request, inputs)

    def run_ragged(
        self, request: Request, inputs: Sequence[Tensor]
    ) -> tuple[list[Tensor], list[list[int]]]:
        rows: list[list[int]] = []
        return list(_Recorded.apply(request, rows, *inputs)), rows


tensors = _Differentiable(Torch())


def sparse_allreduce_async(
    tensor: Tensor, name: str | None, op: int, process_set: ProcessSet = global_process_set
) -> Callable[[], Tensor]:
    """Starts the Sum or Average of a sparse COO tensor. Call what it returns for the result."""
    if op not in (Sum, Average):
        raise ValueError("sparse tensors need op=Sum or op=Average")
    if not tensor.is_sparse:
        raise ValueError("the tensor is not a sparse COO tensor; use allreduce_async()")
    local = tensor.detach().coalesce()
    # No rows of the whole shape, so that ranks that differ in it get a mismatch.
    outline = local.values().new_empty(0, *tensor.shape)
    handle = tensors.grouped_allgather_async(
        [local.indices().t(), local.values(), outline], name, process_set
    )

    def result() -> Tensor:
        indices, values, _ = handle.wait()
        if op == Average:
            values = values / len(process_set.ranks)
        return torch.sparse_coo_tensor(indices.t(), values, tensor.shape, check_invariants=False)

    return result
