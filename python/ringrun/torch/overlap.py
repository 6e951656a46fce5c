"""Chooses the buckets that are reduced while the backward pass goes on."""

import math
import os
from collections.abc import Sequence

import torch

from ringrun.core import job
from ringrun.torch.buckets import Bucket


def _pays(bucket: Bucket) -> bool:
    """On one host a reduction is all processor time, which only an idle core can hide."""
    if not bucket.parameters[0].is_cpu or job.local_size() < job.size():
        return True
    return len(os.sched_getaffinity(0)) > job.local_size() * torch.get_num_threads()


class Overlap:
    """A step without overlap shows whether the program leaves its gradients alone until step().

    Their magnitude also shows what PyTorch does not count as a change, as by a GradScaler.
    """

    def __init__(self) -> None:
        self.buckets: set[Bucket] = set()
        self._is_chosen = False
        self._magnitudes: dict[Bucket, float] = {}  # Of this step's full buckets.

    def watch(self, full: Bucket) -> None:
        if not self._is_chosen:
            self._magnitudes[full] = full.magnitude()

    def choose(self, buckets: Sequence[Bucket], saw_change: bool) -> None:
        """Called in each step(), until one tells."""
        if self._is_chosen:
            return
        telling = {each: size for each, size in self._magnitudes.items() if 0 < size < math.inf}
        self._is_chosen = saw_change or bool(telling)
        if telling and not saw_change and all(b.magnitude() == size for b, size in telling.items()):
            # The last bucket ends the backward pass anyway, so it waits for the ballot.
            self.buckets = set(filter(_pays, buckets[:-1]))

    def end_step(self) -> None:
        self._magnitudes.clear()
