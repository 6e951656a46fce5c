"""Follows the backward passes of a training step, and reduces their gradients."""

import math
import os
import weakref
from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle
from torch.utils.weak import WeakIdKeyDictionary

from ringrun.core import job
from ringrun.core.agreement import RateCheck
from ringrun.torch.buckets import Bucket, DenseBucket
from ringrun.torch.planning import Planner

# By parameter: the one exchange that follows it, as a weak reference, and its hook.
_follower_of = WeakIdKeyDictionary()
_exchanges: "weakref.WeakSet[Exchange]" = weakref.WeakSet()


def _let_go_in_forked_child() -> None:
    """The child shares the buckets' memory, so a backward pass there would spoil the parent's."""
    for exchange in _exchanges:
        exchange.abandon()


os.register_at_fork(after_in_child=_let_go_in_forked_child)


def _overlap_pays(bucket: Bucket) -> bool:
    """On one host a reduction is all processor time, which only an idle core can hide."""
    if not bucket.parameters[0].is_cpu or job.local_size() < job.size():
        return True
    return len(os.sched_getaffinity(0)) > job.local_size() * torch.get_num_threads()


class Exchange:
    def __init__(self, planner: Planner, passes_per_step: int) -> None:
        self.passes_per_step = passes_per_step
        self._planner = planner
        self._buckets: list[Bucket] = []
        self._overlapping: set[Bucket] = set()
        self._passes: dict[int, int] = {}  # In this step, by the parameter's id.
        self._hooks: list[RemovableHandle] = []
        self._has_chosen_overlap = False
        self._magnitudes: dict[Bucket, float] = {}  # Of full buckets, until overlap is chosen.
        self._may_follow = True
        self._successors: weakref.WeakSet[Exchange] = weakref.WeakSet()
        self._era = job.era
        _exchanges.add(self)

    def follow(self, parameters: Iterable[Tensor], bucket: Bucket | None = None) -> None:
        for parameter in parameters:
            if not (parameter.requires_grad and self._may_follow):
                continue
            if parameter in _follower_of:
                follower, its_hook = _follower_of[parameter]
                its_hook.remove()
                if follower() not in (None, self):
                    follower()._successors.add(self)
            hook = parameter.register_post_accumulate_grad_hook(partial(self._count_pass, bucket))
            _follower_of[parameter] = weakref.ref(self), hook
            self._hooks.append(hook)

    def close(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()

    def abandon(self) -> None:
        self.close()
        for bucket in self._buckets:
            for parameter in bucket.parameters:
                if parameter.is_cpu:
                    parameter.grad = None

    def _share_parameters(self) -> None:
        """With two optimizers in use, nothing tells whose step a backward pass belongs to."""
        for exchange in (self, *self._successors):
            if any(bucket.is_started for bucket in exchange._buckets):
                raise RuntimeError(
                    "another DistributedOptimizer is reducing these gradients; let both take "
                    "their first step before either takes its third"
                )
            exchange._may_follow = False
            exchange.close()
            exchange._end_step()
        self._successors.clear()

    @property
    def has_passes(self) -> bool:
        """Whether backward() has computed a gradient since finish()."""
        self._catch_up()
        return bool(self._passes)

    @property
    def has_unreduced_gradients(self) -> bool:
        """Whether a step's last backward pass has begun, and finish() has not followed."""
        self._catch_up()
        return any(passes >= self.passes_per_step for passes in self._passes.values())

    def forget_passes(self) -> None:
        self._passes.clear()

    def _count_pass(self, bucket: Bucket | None, parameter: Tensor) -> None:
        if self._era != job.era:
            return
        key = id(parameter)
        passes = self._passes[key] = self._passes.get(key, 0) + 1
        if passes > self.passes_per_step:
            raise AssertionError(
                f"a gradient was computed more than backward_passes_per_step="
                f"{self.passes_per_step} times before step(); raise that to accumulate gradients"
            )
        if bucket is None or passes < self.passes_per_step:
            return
        bucket.awaited -= 1
        if bucket.awaited == 0:
            bucket.gather()
            if bucket in self._overlapping:
                bucket.start()
            elif not self._has_chosen_overlap:
                self._magnitudes[bucket] = bucket.magnitude()

    def finish(
        self, parameters: Iterable[Tensor], check: RateCheck, rates: list[float] | None
    ) -> None:
        """Reduces all gradients, and checks the learning rates if they are given."""
        try:
            if self._successors:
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
            if self._overlapping:
                for bucket in self._buckets:
                    if not bucket.is_started:
                        bucket.start()
            for bucket in self._buckets:
                bucket.finish()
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

    def _catch_up(self) -> None:
        """In a new era, forgets the buckets, and any step that a failure has cut short."""
        if self._era == job.era:
            return
        self._era, self._has_chosen_overlap = job.era, False
        self._buckets, self._overlapping = [], set()
        self._planner.start_over()
        self.forget_passes()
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
        if not self._has_chosen_overlap:
            self._choose_overlap(bool(modified))
        return any(bucket.is_started for bucket in modified)

    def _choose_overlap(self, saw_change: bool) -> None:
        """A step without overlap shows whether the program leaves its gradients alone until now.

        Their magnitude also shows what PyTorch does not count as a change, as by a GradScaler.
        """
        telling = {each: size for each, size in self._magnitudes.items() if 0 < size < math.inf}
        self._has_chosen_overlap = saw_change or bool(telling)
        if telling and not saw_change and all(b.magnitude() == size for b, size in telling.items()):
            # The last bucket ends the backward pass anyway, so it waits for the ballot.
            self._overlapping = set(filter(_overlap_pays, self._buckets[:-1]))

    def _end_step(self) -> None:
        self.forget_passes()
        self._magnitudes.clear()
        for bucket in self._buckets:
            bucket.awaited = len(bucket.parameters)
            bucket.is_started = False
