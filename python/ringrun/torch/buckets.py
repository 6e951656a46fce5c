"""Gradients that are reduced together, in one flat buffer of which each `.grad` is a view."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ringrun import _native
from ringrun.core.agreement import BALLOT_SIZE
from ringrun.core.framework import Compressor, NoCompression, Rounding
from ringrun.core.request import Request
from ringrun.torch.collectives import sparse_allreduce_async, tensors
from ringrun.torch.framework import shared_zeros

# Vector code in the optimizers wants each gradient to start on such a boundary.
_ALIGNMENT_BYTES = 64


class Bucket:
    """A step takes a bucket through gather(), perhaps start(), and finish()."""

    def __init__(self, parameters: Sequence[Tensor], request: Request) -> None:
        self.parameters = parameters
        self.request = request
        self.awaited = len(parameters)  # The gradients that backward() has yet to complete.
        self.is_started = False

    def gather(self) -> None:
        """Collects the gradients as they are now. A missing one counts as zeros."""

    def start(self) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        raise NotImplementedError

    def was_modified(self) -> bool:
        """Whether the program has changed a gradient since gather()."""
        return False

    def magnitude(self) -> float:
        raise NotImplementedError


class SparseBucket(Bucket):
    """One parameter, whose gradient is gathered from all ranks."""

    _result: Callable[[], Tensor]

    def gather(self) -> None:
        self._gathered = self.parameters[0].grad
        self._version = 0 if self._gathered is None else self._gathered._version

    def was_modified(self) -> bool:
        gradient = self.parameters[0].grad
        return gradient is not self._gathered or (
            gradient is not None and gradient._version != self._version
        )

    def magnitude(self) -> float:
        return 0.0 if self._gathered is None else float(self._gathered.detach().norm())

    def start(self) -> None:
        [parameter] = self.parameters
        gradient = parameter.grad
        if gradient is None:
            rows = parameter.new_empty((1, 0), dtype=torch.int64)
            values = parameter.new_empty(0, *parameter.shape[1:])
            gradient = torch.sparse_coo_tensor(
                rows, values, parameter.shape, check_invariants=False
            )
        elif not gradient.is_sparse:
            gradient = gradient.to_sparse(1)
        request = self.request
        self._result = sparse_allreduce_async(
            gradient, request.name, request.op, request.process_set
        )
        self.is_started = True

    def finish(self) -> None:
        if not self.is_started:
            self.start()
        self.is_started = False
        gradient = self._result()
        del self._result
        if self.parameters[0].requires_grad:
            self.parameters[0].grad = gradient


class DenseBucket(Bucket):
    def __init__(
        self, parameters: Sequence[Tensor], request: Request, compression: Compressor
    ) -> None:
        super().__init__(parameters, request)
        self._compression = compression
        # A user's compressor may depend on the tensor that it is given.
        self._is_elementwise = compression is NoCompression or isinstance(compression, Rounding)
        self._flat = torch.empty(0, device="meta")
        self._views: list[Tensor] = []
        self._addresses: list[int] = []
        self._gradients: list[Tensor | None] = []  # As gather() left them.
        self._with_graph: list[tuple[Tensor, Tensor]] = []
        self._version = 0
        self._contexts: list[Any] = []
        self._operation: _native.Handle[Tensor] | None = None
        self.ballot = self._flat

    @property
    def carries_ballot(self) -> bool:
        """Whether `ballot` is reduced with the gradients, and is there to read without a GPU."""
        return self._is_elementwise and self._flat.is_cpu and self._flat.is_floating_point()

    def _suits(self, like: Tensor) -> bool:
        return (like.dtype, like.device) == (self._flat.dtype, self._flat.device)

    @torch.inference_mode(False)
    def _lay_out(self) -> None:
        like = self.parameters[0]
        step = max(1, _ALIGNMENT_BYTES // like.element_size())
        sizes = [-(-parameter.numel() // step) * step for parameter in self.parameters]
        if not self._suits(like):
            self._flat = shared_zeros(sum(sizes) + BALLOT_SIZE, like)
        *parts, self.ballot = self._flat.split([*sizes, BALLOT_SIZE])
        # The parameter's own layout, such as channels_last, which fused optimizers insist on.
        self._views = [
            self._flat.as_strided(parameter.shape, _dense_strides(parameter), part.storage_offset())
            for parameter, part in zip(self.parameters, parts, strict=True)
        ]
        self._addresses = [view.data_ptr() for view in self._views]

    def _has_lost_a_view(self) -> bool:
        """Assigning to `.grad.data`, as model.to() does, moves a view out of the buffer."""
        return [view.data_ptr() for view in self._views] != self._addresses

    def gather(self) -> None:
        if not self._suits(self.parameters[0]) or self._has_lost_a_view():
            self._lay_out()
        targets, sources = [], []
        self._with_graph = []
        for parameter, view in zip(self.parameters, self._views, strict=True):
            gradient = parameter.grad
            if gradient is view:
                continue
            if gradient is None:
                view.zero_()
                if not parameter.requires_grad:  # It has been frozen since.
                    continue
            elif gradient.requires_grad:  # From create_graph=True, so it must stay.
                view.copy_(gradient.detach())
                self._with_graph.append((gradient, view))
                continue
            else:
                targets.append(view)
                sources.append(gradient.to_dense() if gradient.is_sparse else gradient)
            parameter.grad = view
        if targets:
            torch._foreach_copy_(targets, sources)
        self._gradients = [parameter.grad for parameter in self.parameters]
        self._version = self._versions()

    def _versions(self) -> int:
        return self._flat._version + sum(gradient._version for gradient, _ in self._with_graph)

    def was_modified(self) -> bool:
        gradients = [parameter.grad for parameter in self.parameters]
        is_replaced = any(map(operator.is_not, gradients, self._gradients))
        return is_replaced or self._versions() != self._version or self._has_lost_a_view()

    def magnitude(self) -> float:
        wide = torch.promote_types(self._flat.dtype, torch.float32)
        return float(torch.linalg.vector_norm(self._flat, dtype=wide))

    def _pieces(self) -> list[Tensor]:
        return [self._flat] if self._is_elementwise else self._views

    def _compress(self) -> list[Tensor]:
        packed = [self._compression.compress(piece) for piece in self._pieces()]
        self._contexts = [context for _, context in packed]
        return [tensor for tensor, _ in packed]

    def start(self) -> None:
        self._operation = tensors.submit(self.request, self._compress(), in_place=True)
        self.is_started = True

    def finish(self) -> None:
        operation, self._operation, self.is_started = self._operation, None, False
        if operation is None:
            results = tensors.run_in_place(self.request, self._compress())
        else:
            results = operation.results()
        for piece, result, context in zip(self._pieces(), results, self._contexts, strict=True):
            if isinstance(self._compression, Rounding):
                piece.copy_(result)  # Converts without a temporary.
            elif self._compression is not NoCompression:
                piece.copy_(self._compression.decompress(result, context))
        for gradient, view in self._with_graph:
            gradient.data.copy_(view)
        self._with_graph = []


def _dense_strides(tensor: Tensor) -> tuple[int, ...]:
    return torch.empty_like(tensor, device="meta").stride()


def layout_of(parameter: Tensor) -> str:
    """What ranks must share for their buckets to line up."""
    description = f"{str(parameter.dtype).removeprefix('torch.')}{list(parameter.shape)}"
    if not parameter.is_contiguous():
        description += f" with strides {_dense_strides(parameter)}"
    return f"{description} on {parameter.device.type}"
