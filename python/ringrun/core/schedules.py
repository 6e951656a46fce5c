"""Learning-rate schedules, as Horovod's callbacks define them."""

from collections.abc import Callable


class Schedule:
    """A factor for the initial rate, from `start_epoch` until before `end_epoch`.

    A `multiplier` that is a number m means m ** (epoch - start_epoch). With `staircase` the factor
    changes between epochs, and otherwise with every batch.
    """

    def __init__(
        self,
        multiplier: float | Callable[[float], float],
        start_epoch: float = 0,
        end_epoch: float | None = None,
        staircase: bool = True,
    ) -> None:
        self.multiplier = multiplier
        self.start_epoch = start_epoch
        self.end_epoch = end_epoch
        self.staircase = staircase

    def factor(self, epoch: int, batch: int, steps_per_epoch: int) -> float | None:
        """The factor to set before this batch, or None if the rate is to be left alone."""
        if epoch < self.start_epoch or (self.end_epoch is not None and epoch >= self.end_epoch):
            return None
        if self.staircase and batch > 0:
            return None
        time = epoch + batch / steps_per_epoch
        if callable(self.multiplier):
            return self.multiplier(time)
        return float(self.multiplier ** (time - self.start_epoch))


def warmup(warmup_epochs: float, steps_per_epoch: int, ranks: int) -> Schedule:
    """Rises in a straight line from 1 / ranks, and reaches 1 with the last batch of the warm-up."""

    def multiplier(time: float) -> float:
        done = min(1.0, (time + 1 / steps_per_epoch) / warmup_epochs)
        return (1 + done * (ranks - 1)) / ranks

    return Schedule(multiplier, end_epoch=warmup_epochs, staircase=False)
