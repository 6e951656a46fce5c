"""Takes an optimizer's buckets through a training step, in which their gradients are reduced."""

import os
import weakref
from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor

from ringrun.core import job
from ringrun.core.agreement import RateCheck
from ringrun.torch.buckets import Bucket, DenseBucket
from ringrun.torch.hooks import Hooks
from ringrun.torch.overlap import Overlap
from ringrun.torch.passes import Passes
from ringrun.torch.planning import Planner

_exchanges: "weakref.WeakSet[Exchange]" = weakref.WeakSet()


def _let_go_in_forked_child() -> None:
    """The child shares the buckets' memory, so a backward pass there would spoil the parent's."""
    for exchange in _exchanges:
        exchange.abandon()


os.register_at_fork(after_in_child=_let_go_in_forked_child)


class Exchange:
    def __init__(self, planner: Planner, passes_per_step: int) -> None:
        self._planner = planner
        self._buckets: list[Bucket] = []
        self._hooks = Hooks()
        self._passes = Passes(passes_per_step)
        self._overlap = Overlap()
        self._era = job.era
        _exchanges.add(self)

    @property
    def passes(self) -> Passes:
        """Those since finish()."""
        self._catch_up()
        return self._passes

    def follow(self, parameters: Iterable[Tensor], bucket: Bucket | None = None) -> None:
        self._hooks.follow(parameters, partial(self._on_gradient, bucket))

    def close(self) -> None:
        self._hooks.remove()

    def abandon(self) -> None:
        self.close()
        for bucket in self._buckets:
            for parameter in bucket.parameters:
                if parameter.is_cpu:
                    parameter.grad = None

    def _on_gradient(self, bucket: Bucket | None, parameter: Tensor) -> None:
        if self._era != job.era or not self._passes.count(parameter) or bucket is None:
            return
        bucket.awaited -= 1
        if bucket.awaited == 0:
            bucket.gather()
            if bucket in self._overlap.buckets:
                bucket.start()
            else:
                self._overlap.watch(bucket)

    def finish(
        self, parameters: Iterable[Tensor], check: RateCheck, rates: list[float] | None
    ) -> None:
        """Reduces all gradients, and checks the learning rates if they are given."""
        try:
            if self._hooks.successors:
                self._share_parameters()
            self._add_buckets(parameters)
            raced = self._gather()
            carrier = self._buckets[-1] if self._buckets else None
            if not isinstance(carrier, DenseBucket) or not carrier.carries_ballot:
                carrier = None
            elif rates is None:
                carrier.ballot.zero_()
            else:
                carrier.ballot.copy_(torch.from_numpy(check.ballot(rates)))
            self._reduce()
        finally:
            self._end_step()
        if raced:
            raise RuntimeError(
                "gradients were changed after backward(), while they were being reduced; call "
                "optimizer.synchronize() before clipping or unscaling them, and step() inside "
                "optimizer.skip_synchronize()"
            )
        if rates is not None and carrier is not None:
            check.verify((carrier.ballot != 0).numpy())
        elif rates is not None:
            check.run(rates)

    def _share_parameters(self) -> None:
        """With two optimizers in use, nothing tells whose step a backward pass belongs to."""
        others = [each for each in _exchanges if each._hooks in self._hooks.successors]
        for exchange in (self, *others):
            if any(bucket.is_started for bucket in exchange._buckets):
                raise RuntimeError(
                    "another DistributedOptimizer is reducing these gradients; let both take "
                    "their first step before either takes its third"
                )
            exchange._hooks.retire()
            exchange._end_step()
        self._hooks.successors.clear()

    def _catch_up(self) -> None:
        """In a new era, forgets the buckets, and any step that a failure has cut short."""
        if self._era == job.era:
            return
        self._era, self._buckets, self._overlap = job.era, [], Overlap()
        self._planner.start_over()
        self._passes.forget()
        self.close()

    def _add_buckets(self, parameters: Iterable[Tensor]) -> None:
        self._catch_up()
        for bucket in self._planner.new_buckets(parameters):
            self._buckets.append(bucket)
            self.follow(bucket.parameters, bucket)

    def _gather(self) -> bool:
        """Completes the buckets. Returns whether one has been changed while it was under way."""
        was_full = [bucket for bucket in self._buckets if bucket.awaited == 0]
        modified = [bucket for bucket in was_full if bucket.was_modified()]
        for bucket in self._buckets:
            if not bucket.is_started and (bucket.awaited > 0 or bucket in modified):
                bucket.gather()
        self._overlap.choose(self._buckets, saw_change=bool(modified))
        return any(bucket.is_started for bucket in modified)

    def _reduce(self) -> None:
        if self._overlap.buckets:
            for bucket in self._buckets:
                if not bucket.is_started:
                    bucket.start()
        for bucket in self._buckets:
            bucket.finish()

    def _end_step(self) -> None:
        self._passes.forget()
        self._overlap.end_step()
        for bucket in self._buckets:
            bucket.awaited = len(bucket.parameters)
            bucket.is_started = False
