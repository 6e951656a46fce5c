"""Elastic training for PyTorch. The manual is docs/elastic-python.md."""

from collections.abc import Iterator, Sized
from typing import Any

import numpy as np
import torch
from torch.utils.data import Sampler

from ringrun.core import job
from ringrun.core.arrays import arrays
from ringrun.core.process_sets import global_process_set
from ringrun.elastic import HostsUpdatedInterrupt, ObjectState, State, run
from ringrun.torch.replicas import broadcast_structure

__all__ = ["ElasticSampler", "HostsUpdatedInterrupt", "ObjectState", "State", "TorchState", "run"]


class TorchState(ObjectState):
    """A model, an optimizer, and other values such as a sampler, a scheduler and the epoch."""

    model: Any
    optimizer: Any

    def __init__(
        self,
        model: torch.nn.Module | None = None,
        optimizer: torch.optim.Optimizer | None = None,
        **values: Any,
    ) -> None:
        super().__init__(model=model, optimizer=optimizer, **values)

    def _broadcast(self, contents: dict[str, Any]) -> Any:
        return broadcast_structure(contents, self.root_rank, global_process_set)

    def _load(self, contents: dict[str, Any]) -> None:
        for name, value in contents.items():
            own = getattr(self, name)
            if isinstance(own, torch.Tensor) and isinstance(value, torch.Tensor):
                contents[name] = value.to(own.device)
        super()._load(contents)

    def _confirm_results(self) -> None:
        if any(parameter.is_cuda for parameter in self._parameters()):
            torch.cuda.synchronize()
            # Unlike confirm_gpu_results(), this works beside a rank that has joined.
            arrays.allreduce(0, name="elastic.confirm")

    def _parameters(self) -> Iterator[torch.Tensor]:
        for value in (getattr(self, name) for name in self._names):
            if isinstance(value, torch.nn.Module):
                yield from value.parameters()
            elif isinstance(value, torch.optim.Optimizer):
                yield from (each for group in value.param_groups for each in group["params"])

    def restore(self) -> None:
        super().restore()
        # An aborted reduction has left garbage in the gradients.
        for parameter in self._parameters():
            parameter.grad = None


class ElasticSampler(Sampler[int]):
    """Deals the samples of an epoch that have not been recorded to the ranks that there are now.

    With `pad`, the last few samples are repeated so that all ranks get equally many. Without it,
    a rank may get one batch fewer, and the epoch must end with join().
    """

    def __init__(
        self, dataset: Sized, shuffle: bool = True, seed: int = 0, pad: bool = True
    ) -> None:
        self.dataset, self.shuffle, self.seed, self.pad = dataset, shuffle, seed, pad
        self.epoch = 0
        # The ranks take the epoch's order in turns, so one number says what all have seen.
        self.processed_num = 0
        self._first = 0  # As it was when the samples were dealt.
        self._is_resuming = False

    def set_epoch(self, epoch: int) -> None:
        """Starts an epoch. After a reset, the same epoch goes on where it was."""
        if not (self._is_resuming and epoch == self.epoch):
            self.epoch, self.processed_num, self._first = epoch, 0, 0

    def record_batch(self, batch_idx: int, batch_size: int) -> None:
        """Notes that every rank has trained on its next batch."""
        self.processed_num = min(self.processed_num + batch_size * job.size(), len(self.dataset))

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "processed_num": self.processed_num}

    def load_state_dict(self, state_dict: dict[str, int]) -> None:
        self.epoch = state_dict["epoch"]
        self.processed_num = self._first = state_dict["processed_num"]
        self._is_resuming = True

    def _positions(self) -> range:
        left = len(self.dataset) - self._first
        return range(job.rank(), left + (-left % job.size() if self.pad else 0), job.size())

    def __len__(self) -> int:
        return len(self._positions())

    def __iter__(self) -> Iterator[int]:
        self._first, self._is_resuming = self.processed_num, False
        order = np.arange(len(self.dataset))
        if self.shuffle:
            np.random.RandomState([self.seed, self.epoch]).shuffle(order)
        mine: list[int] = order[self._first :].take(self._positions(), mode="wrap").tolist()
        return iter(mine)
