"""The distributed trainer and optimizer. docs/mxnet.md describes their arguments."""

from collections.abc import Sequence
from typing import Any

import mxnet as mx
from mxnet.ndarray import NDArray

from ringrun.core.framework import Compressor, NoCompression
from ringrun.core.process_sets import ProcessSet, global_process_set
from ringrun.core.request import Average
from ringrun.core.steps import Note, Step
from ringrun.mxnet.framework import arrays


def _average_in_place(
    step: Step, gradients: Sequence[NDArray], is_fresh: Sequence[bool], rates: list[float]
) -> list[bool]:
    """Returns for each gradient whether any rank's is fresh. Stale ones count as zeros."""
    if step.request.process_set.excludes_this_rank():
        return list(is_fresh)
    for gradient, fresh in zip(gradients, is_fresh, strict=True):
        if not fresh:
            gradient[:] = 0
    packed = [step.compression.compress(gradient) for gradient in gradients]

    def allreduce(note: Note) -> Any:
        beside = mx.nd.array(note, mx.cpu())
        arrays.run_in_place(step.request, [*(array for array, _ in packed), beside])
        return beside.asnumpy()

    anywhere = step.exchange(allreduce, is_fresh, rates)
    for gradient, (array, context) in zip(gradients, packed, strict=True):
        if array is not gradient:
            step.compression.decompress(array, context).copyto(gradient)
    return anywhere


class DistributedOptimizer(mx.optimizer.Optimizer):
    """Averages each gradient over the ranks before `optimizer` applies it."""

    def __init__(
        self,
        optimizer: mx.optimizer.Optimizer,
        gradient_predivide_factor: float = 1.0,
        num_groups: int = 0,
        process_set: ProcessSet = global_process_set,
        *,
        check_learning_rates: bool = True,
    ) -> None:
        self.__dict__.update(
            _optimizer=optimizer,
            _step=Step(Average, gradient_predivide_factor, NoCompression, process_set),
            _checks_rates=check_learning_rates,
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._optimizer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._optimizer, name, value)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def create_state(self, index: Any, weight: Any) -> Any:
        return self._optimizer.create_state(index, weight)

    def create_state_multi_precision(self, index: Any, weight: Any) -> Any:
        return self._optimizer.create_state_multi_precision(index, weight)

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        self._average(grad)
        self._optimizer.update(index, weight, grad, state)

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        self._average(grad)
        self._optimizer.update_multi_precision(index, weight, grad, state)

    def _average(self, grad: Any) -> None:
        gradients = [grad] if isinstance(grad, NDArray) else grad
        rates = [self.learning_rate] if self._checks_rates else []
        _average_in_place(self._step, gradients, [True] * len(gradients), rates)


class DistributedTrainer(mx.gluon.Trainer):
    """A Trainer whose step() averages the gradients over the ranks, in place of a kvstore."""

    def __init__(
        self,
        params: Any,
        optimizer: Any,
        optimizer_params: dict[str, Any] | None = None,
        compression: Compressor = NoCompression,
        gradient_predivide_factor: float = 1.0,
        prefix: str | None = None,
        num_groups: int = 0,
        process_set: ProcessSet = global_process_set,
        *,
        check_learning_rates: bool = True,
    ) -> None:
        if isinstance(optimizer, DistributedOptimizer):
            optimizer = optimizer._optimizer
        super().__init__(params, optimizer, optimizer_params, kvstore=None)
        if len(self._contexts) > 1:
            raise ValueError("the parameters lie in several contexts; start one rank for each")
        self._step = Step(
            Average, gradient_predivide_factor, compression, process_set, marks_steps=True
        )
        self._checks_rates = check_learning_rates

    def _allreduce_grads(self) -> None:
        trained = [each for each in self._params if each.grad_req != "null"]
        weights = [each.data() for each in trained]
        anywhere = _average_in_place(
            self._step,
            [each.grad() for each in trained],
            [bool(weight._fresh_grad) for weight in weights],
            [self.learning_rate] if self._checks_rates else [],
        )
        # With ignore_stale_grad, all ranks must skip the same parameters.
        for weight, is_fresh in zip(weights, anywhere, strict=True):
            weight._fresh_grad = is_fresh
