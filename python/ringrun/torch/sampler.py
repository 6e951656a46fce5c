"""Deals an epoch's samples to ranks that come and go."""

import sys
from collections.abc import Iterator, Sized

import numpy as np
from torch.utils.data import BatchSampler, Sampler

from ringrun.core import job


class ElasticSampler(Sampler[int]):
    """Deals the samples of an epoch that have not been recorded to the ranks that there are now.

    Shares differ by one sample at most. By default a rank repeats a sample only if it would
    otherwise get a batch fewer than the others, which would leave them waiting. With `pad=True`
    all shares are made equal. With `pad=False` nothing repeats, and an epoch must end with join().
    """

    def __init__(
        self, dataset: Sized, shuffle: bool = True, seed: int = 0, pad: bool | None = None
    ) -> None:
        self.dataset, self.shuffle, self.seed, self.pad = dataset, shuffle, seed, pad
        self.epoch = 0
        # The ranks take the epoch's order in turns, so one number says what all have seen.
        self.processed_num = 0
        self._first = 0  # As it was when the samples were dealt.
        self._is_resuming = False
        self._batch_size = 1  # The loader's, if it is known.
        self._repeat_at: int | None = None  # Where in this rank's share.
        self._ends_short = False  # Whether other ranks' last batch has a sample more.

    def set_epoch(self, epoch: int) -> None:
        """Starts an epoch. After a reset, the same epoch goes on where it was."""
        if not (self._is_resuming and epoch == self.epoch):
            self.epoch, self.processed_num, self._first = epoch, 0, 0

    def record_batch(self, batch_idx: int, batch_size: int) -> None:
        """Notes that every rank has trained on its next batch."""
        self.processed_num += batch_size * job.size()
        left = len(self.dataset) - self.processed_num
        if left < (job.size() if self._ends_short else 0):
            self.processed_num = len(self.dataset)

    def is_padding(self, batch_idx: int) -> bool:
        """Whether this batch of the loader's is nothing but a repeated sample."""
        return batch_idx * self._batch_size == self._repeat_at

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "processed_num": self.processed_num}

    def load_state_dict(self, state_dict: dict[str, int]) -> None:
        self.epoch = state_dict["epoch"]
        self.processed_num = self._first = state_dict["processed_num"]
        self._is_resuming = True

    def _own_positions(self) -> range:
        return range(job.rank(), len(self.dataset) - self._first, job.size())

    def _longest_share(self) -> int:
        return len(range(self._first, len(self.dataset), job.size()))

    def __len__(self) -> int:
        return len(self._own_positions()) if self.pad is False else self._longest_share()

    def __iter__(self) -> Iterator[int]:
        self._first, self._is_resuming = self.processed_num, False
        # A DataLoader tells its sampler nothing, but this is what it reads the sampler through.
        reader = sys._getframe(1).f_locals.get("self")
        batches = reader if type(reader) is BatchSampler else BatchSampler(self, 1, False)
        self._batch_size = batches.batch_size
        positions = list(self._own_positions())
        is_short = len(positions) < self._longest_share()
        lacks_a_batch = (len(positions) + batches.drop_last) % batches.batch_size == 0
        repeats = is_short and (lacks_a_batch if self.pad is None else self.pad)
        self._ends_short = is_short and not repeats and not lacks_a_batch
        self._repeat_at = len(positions) if repeats else None
        if repeats:
            positions.append(job.rank() + len(positions) * job.size())
        order = np.arange(len(self.dataset))
        if self.shuffle:
            np.random.RandomState([self.seed, self.epoch]).shuffle(order)
        mine: list[int] = order[self._first :].take(positions, mode="wrap").tolist()
        return iter(mine)
