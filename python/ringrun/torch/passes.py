"""Counts the backward passes of a training step."""

from torch import Tensor


class Passes:
    def __init__(self, per_step: int) -> None:
        self.per_step = per_step
        self._counts: dict[int, int] = {}  # By the parameter's id.

    def count(self, parameter: Tensor) -> bool:
        """Returns whether this was the parameter's last pass of the step."""
        key = id(parameter)
        count = self._counts[key] = self._counts.get(key, 0) + 1
        if count > self.per_step:
            raise AssertionError(
                f"a gradient was computed more than backward_passes_per_step={self.per_step} "
                "times before step(); raise that to accumulate gradients"
            )
        return count == self.per_step

    @property
    def has_any(self) -> bool:
        return bool(self._counts)

    @property
    def has_last(self) -> bool:
        """Whether the step's last pass has begun."""
        return any(count >= self.per_step for count in self._counts.values())

    def forget(self) -> None:
        self._counts.clear()
