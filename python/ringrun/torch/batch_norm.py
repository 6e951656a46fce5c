"""Batch normalization over the batches of all ranks."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm

from ringrun.core.process_sets import ProcessSet, global_process_set
from ringrun.core.request import Sum
from ringrun.torch.collectives import tensors


def _all_but_channels(batch: Tensor) -> list[int]:
    return [0, *range(2, batch.dim())]


def _widened(batch: Tensor) -> Tensor:
    return batch.to(torch.promote_types(batch.dtype, torch.float32))


def _statistics(batch: Tensor, process_set: ProcessSet) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, biased variance and number of each channel's values, over all ranks."""
    count = batch.numel() // batch.shape[1]
    # Sums, so that a rank that has joined adds nothing. In float64, since the variance is then a
    # small difference of large numbers.
    sums = batch.new_zeros((3, batch.shape[1]), dtype=torch.float64)
    if count > 0:
        variance, mean = torch.var_mean(_widened(batch), _all_but_channels(batch), correction=0)
        mean = mean.double()
        sums[0], sums[1], sums[2] = count, mean * count, (variance + mean * mean) * count
    total, first, second = tensors.allreduce_(sums, op=Sum, process_set=process_set)
    mean = first / total.clamp(min=1)
    return mean, (second / total.clamp(min=1) - mean * mean).clamp(min=0), total


class _Normalize(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        batch: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        statistics: tuple[Tensor, Tensor, Tensor],
        layer: "SyncBatchNorm",
    ) -> Tensor:
        context.save_for_backward(batch, weight)
        context.statistics, context.layer = statistics, layer
        dtype = _widened(batch.new_empty(0)).dtype if weight is None else weight.dtype
        mean, variance, _ = (each.to(dtype) for each in statistics)
        return functional.batch_norm(batch, mean, variance, weight, bias, False, 0.0, layer.eps)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> Any:
        batch, weight = context.saved_tensors
        gradient = _widened(gradient)
        by_channel = (-1,) + (1,) * (batch.dim() - 2)
        mean, variance, total = (e.to(gradient.dtype).view(by_channel) for e in context.statistics)
        scale = torch.rsqrt(variance + context.layer.eps)
        normalized = (batch - mean).mul_(scale)
        axes = _all_but_channels(batch)
        # These stay local, as the optimizer reduces them like any other parameter's.
        of_weight, of_bias = (gradient * normalized).sum(axes), gradient.sum(axes)

        of_batch = None
        if context.needs_input_grad[0]:
            sums = torch.stack([of_weight, of_bias])
            tensors.allreduce_(sums, op=Sum, process_set=context.layer.process_set)
            slope, shift = (each.view(by_channel) / total for each in sums)
            scale = scale if weight is None else scale * weight.view(by_channel)
            of_batch = normalized.mul_(-slope).add_(gradient).sub_(shift).mul_(scale)
        _, needs_weight, needs_bias, *_ = context.needs_input_grad
        return (
            of_batch,
            of_weight if needs_weight else None,
            of_bias if needs_bias else None,
            None,
            None,
        )


class SyncBatchNorm(_BatchNorm):
    """Like BatchNorm1d, 2d and 3d, with the statistics of all ranks. Batch sizes may differ."""

    def __init__(
        self, *arguments: Any, process_set: ProcessSet = global_process_set, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self.process_set = process_set

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2:
            raise ValueError(f"expected an input of 2 or more dimensions, not {input.dim()}")

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.process_set.has_peers():
            return super().forward(input)
        self._check_input_dim(input)
        statistics = _statistics(input.detach(), self.process_set)
        if self.track_running_stats:
            self._track(*statistics)
        output: Tensor = _Normalize.apply(input, self.weight, self.bias, statistics, self)
        return output

    def _track(self, mean: Tensor, variance: Tensor, total: Tensor) -> None:
        buffers = dict(self.named_buffers())
        batches = buffers["num_batches_tracked"].add_(1)
        momentum = 1 / float(batches) if self.momentum is None else self.momentum
        unbiased = variance * total / (total - 1).clamp(min=1)
        for name, value in (("running_mean", mean), ("running_var", unbiased)):
            buffers[name].lerp_(value.to(buffers[name].dtype), momentum)
