"""DistributedOptimizer: the user's optimizer, with the ranks' gradients combined before a step."""

import math
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from ringrun.core.agreement import RateCheck
from ringrun.core.framework import Compressor, NoCompression
from ringrun.core.process_sets import ProcessSet, global_process_set
from ringrun.core.request import (
    ALLREDUCE,
    Adasum,
    Average,
    Request,
    Sum,
    checked_passes,
    predivided,
)
from ringrun.core.tracing import mark_step
from ringrun.torch.collectives import tensors
from ringrun.torch.exchange import Exchange
from ringrun.torch.planning import Groups, Planner, check_groups, names_by_id

Closure = Callable[[], Any]

_RATE_HELPER = (
    "DistributedScheduler does that; after a resume or join(), call its broadcast_state()"
)

# Numbers the optimizers of each set of ranks, so that their operations' names differ.
_made: Counter[tuple[int, ...]] = Counter()


class Distributed(Optimizer):
    """What DistributedOptimizer() puts in front of an optimizer's own class."""

    process_set: ProcessSet
    op: int
    _original: Optimizer
    _rate_check: RateCheck
    _checks_rates: bool

    def _adopt(self, planner: Planner, backward_passes_per_step: int) -> None:
        raise NotImplementedError

    def synchronize(self) -> None:
        """Makes each `.grad` the reduced one now, so that it can be read, clipped or unscaled."""

    @contextmanager
    def skip_synchronize(self) -> Iterator[None]:
        """Keeps step() from reducing the gradients again after synchronize()."""
        yield

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        # A scheduler may hold the original, and must go on reaching the rates that are in use.
        self._original.param_groups, self._original.state = self.param_groups, self.state

    def __reduce_ex__(self, protocol: object) -> Any:
        raise TypeError("a DistributedOptimizer cannot be pickled or copied; use its state_dict()")

    def _parameters(self) -> Iterator[Tensor]:
        return (parameter for group in self.param_groups for parameter in group["params"])

    def _rates(self) -> list[float] | None:
        if not self._checks_rates:
            return None
        rates = (group.get("lr") for group in self.param_groups)
        return [math.nan if rate is None else float(rate) for rate in rates]

    def _check_rates(self) -> None:
        if self.process_set.has_peers() and (rates := self._rates()) is not None:
            self._rate_check.run(rates)

    def _step_locally(self, closure: Closure | None = None) -> Any:
        self._original._opt_called = True  # type: ignore[attr-defined]  # Its schedulers look.
        loss = super().step() if closure is None else super().step(closure)
        mark_step()
        return loss


def _has_own_hooks(step: Any) -> Any:
    """Keeps PyTorch from running the step hooks around both this and the inherited step()."""
    step.hooked = True
    return step


class _ReducesGradients(Distributed):
    def _adopt(self, planner: Planner, backward_passes_per_step: int) -> None:
        self._exchange = Exchange(planner, backward_passes_per_step)
        self._is_synchronized = False
        self._skips_synchronize = False
        if self.process_set.has_peers():
            self._exchange.follow(self._parameters())
        weakref.finalize(self, self._exchange.close)

    @property
    def backward_passes_per_step(self) -> int:
        return self._exchange.passes.per_step

    def set_backward_passes_per_step(self, passes: int) -> None:
        self._exchange.passes.per_step = checked_passes(passes)

    def synchronize(self) -> None:
        self._reduce(None)
        self._is_synchronized = True

    def _reduce(self, rates: list[float] | None) -> None:
        if self.process_set.has_peers():
            self._exchange.finish(self._parameters(), self._rate_check, rates)

    @contextmanager
    def skip_synchronize(self) -> Iterator[None]:
        outer, self._skips_synchronize = self._skips_synchronize, True
        try:
            yield
        finally:
            self._skips_synchronize = outer

    @_has_own_hooks
    def step(self, closure: Closure | None = None) -> Any:
        has_passes = self._exchange.passes.has_any
        if closure is not None:
            # Some optimizers use the gradients that they find before they call the closure.
            is_reduced = has_passes and not self._skips_synchronize
            if is_reduced:
                self._prepare_update()
            return self._step_locally(lambda: self._evaluate(closure, is_reduced))
        if self._is_synchronized and not (self._skips_synchronize or has_passes):
            warnings.warn(
                "step() after synchronize() reduces the gradients a second time; call it inside "
                "optimizer.skip_synchronize()",
                stacklevel=2,
            )
        self._prepare_update()
        return self._step_locally()

    def _prepare_update(self) -> None:
        was_synchronized, self._is_synchronized = self._is_synchronized, False
        if self._skips_synchronize:
            if self._exchange.passes.has_any:
                raise AssertionError("call optimizer.synchronize() before skip_synchronize()")
            if was_synchronized:
                self._check_rates()
            return
        # A GradScaler tells a fused optimizer this, and has looked at this rank's gradients only.
        if hasattr(self, "found_inf") and not was_synchronized and self.process_set.has_peers():
            raise AssertionError(
                "call optimizer.synchronize() first, and scaler.step() inside skip_synchronize()"
            )
        self._reduce(self._rates())

    def _evaluate(self, closure: Closure, was_reduced: bool) -> Any:
        loss = closure()
        if self._exchange.passes.has_any or not was_reduced:
            self._prepare_update()
        if not isinstance(self, torch.optim.LBFGS) or not self.process_set.has_peers():
            return loss
        # It decides by the loss how often to call, which all ranks must decide alike.
        total = torch.as_tensor(loss, dtype=getattr(loss, "dtype", torch.float64)).detach()
        op = Sum if self.op == Sum else Average
        return tensors.allreduce(total, op=op, process_set=self.process_set)

    def zero_grad(self, *arguments: Any, **options: Any) -> None:
        if self._exchange.passes.has_last:
            raise AssertionError(
                "zero_grad() came between backward() and step(). To drop these gradients, or "
                "before a GradScaler that may skip the step, call optimizer.synchronize() first"
            )
        self._exchange.passes.forget()
        super().zero_grad(*arguments, **options)


class _ReducesUpdates(Distributed):
    """Adasum: each rank takes its own step, and the changes to the weights are combined."""

    def _adopt(self, planner: Planner, backward_passes_per_step: int) -> None:
        self._request = planner.request
        self._compression = planner.compression

    def skip_synchronize(self) -> Any:
        raise AssertionError("Adasum combines updates in step(), which cannot be skipped")

    @_has_own_hooks
    def step(self, closure: Closure | None = None) -> Any:
        if not self.process_set.has_peers():
            return self._step_locally(closure)
        self._check_rates()
        by_device: dict[torch.device, list[Tensor]] = {}
        for parameter in self._parameters():
            if parameter.requires_grad:
                by_device.setdefault(parameter.device, []).append(parameter.detach())
        starts = [[weight.clone() for weight in weights] for weights in by_device.values()]
        loss = self._step_locally(closure)
        for weights, before in zip(by_device.values(), starts, strict=True):
            torch._foreach_sub_(weights, before)
            try:
                torch._foreach_add_(
                    before, tensors.run_compressed(self._request, weights, self._compression)
                )
            finally:
                torch._foreach_copy_(weights, before)
        return loss


@cache
def _combined(front: type[Distributed], own: type) -> type[Distributed]:
    return type(own.__name__, (front, own), {})


def DistributedOptimizer(
    optimizer: Optimizer,
    named_parameters: Iterable[tuple[str, Tensor]] | None = None,
    compression: Compressor = NoCompression,
    backward_passes_per_step: int = 1,
    op: int = Average,
    gradient_predivide_factor: float = 1.0,
    num_groups: int = 0,
    groups: Groups = None,
    sparse_as_dense: bool = False,
    process_set: ProcessSet = global_process_set,
    *,
    check_learning_rates: bool = True,
) -> Distributed:
    """An optimizer of the same class and state, whose step() first reduces the gradients.

    docs/pytorch.md describes the arguments. Use what this returns in place of `optimizer`.
    """
    if isinstance(optimizer, Distributed):
        raise ValueError("the optimizer is distributed already")
    if op not in (Average, Sum, Adasum):
        raise ValueError("an optimizer's op must be Average, Sum or Adasum")
    factors = predivided(op, gradient_predivide_factor)
    groups = groups if groups is not None else num_groups or None
    check_groups(groups)

    front = _ReducesUpdates if op == Adasum else _ReducesGradients
    own: type = type(optimizer)
    distributed = object.__new__(_combined(front, own))
    vars(distributed).update(vars(optimizer))
    vars(distributed).pop("step", None)  # A scheduler's wrapper of the original's step().
    names = names_by_id(named_parameters, distributed._parameters())

    members = () if process_set is global_process_set else tuple(process_set.ranks)
    name = f"optimizer{_made[members]}"
    _made[members] += 1
    distributed.process_set, distributed.op, distributed._original = process_set, op, optimizer
    distributed._rate_check = RateCheck(name, process_set, _RATE_HELPER)
    distributed._checks_rates = check_learning_rates
    request = Request(ALLREDUCE, name, process_set, op, *factors)
    planner = Planner(request, compression, groups, sparse_as_dense, names)
    distributed._adopt(planner, checked_passes(backward_passes_per_step))
    return distributed
