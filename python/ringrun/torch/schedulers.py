"""Learning-rate schedulers that keep the ranks in step."""

from collections.abc import Callable
from typing import Any, SupportsFloat

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from ringrun.core import schedules
from ringrun.core.metrics import average_metrics
from ringrun.core.objects import broadcast_object
from ringrun.core.process_sets import ProcessSet, global_process_set


def _members(optimizer: Optimizer) -> ProcessSet:
    return getattr(optimizer, "process_set", global_process_set)


def _rates_of(optimizer: Optimizer) -> list[float]:
    return [float(group["lr"]) for group in optimizer.param_groups]


def _set_rates(optimizer: Optimizer, rates: list[float]) -> None:
    for group, rate in zip(optimizer.param_groups, rates, strict=True):
        if hasattr(group["lr"], "fill_"):
            group["lr"].fill_(rate)
        else:
            group["lr"] = rate


class DistributedScheduler:
    """Wraps a scheduler, such as ReduceLROnPlateau, so that all ranks step it with one metric.

    Every other attribute is the scheduler's.
    """

    def __init__(self, scheduler: Any, process_set: ProcessSet | None = None) -> None:
        self.scheduler = scheduler
        self.process_set = process_set or _members(scheduler.optimizer)

    def step(self, metrics: SupportsFloat | None = None, weight: SupportsFloat = 1.0) -> None:
        """Steps with the ranks' mean of `metrics`, weighted as in average_metrics()."""
        if metrics is None:
            self.scheduler.step()
        else:
            self.scheduler.step(average_metrics(metrics, weight, self.process_set))

    def broadcast_state(self, root_rank: int = 0) -> None:
        """Gives every rank the root's scheduler state and learning rates, as after a resume."""
        mine = self.scheduler.state_dict(), _rates_of(self.scheduler.optimizer)
        state, rates = broadcast_object(mine, root_rank, process_set=self.process_set)
        self.scheduler.load_state_dict(state)
        _set_rates(self.scheduler.optimizer, rates)

    def __getattr__(self, name: str) -> Any:
        if name == "scheduler":  # While a copy is being made.
            raise AttributeError(name)
        return getattr(self.scheduler, name)


class _Scheduled(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, schedule: schedules.Schedule, steps_per_epoch: int
    ) -> None:
        if steps_per_epoch < 1:
            raise ValueError(f"steps_per_epoch is {steps_per_epoch}, but must be 1 or more")
        self._schedule = schedule
        self.steps_per_epoch = steps_per_epoch
        before = _rates_of(optimizer)
        super().__init__(optimizer)
        self._first_change = before, _rates_of(optimizer)

    def get_lr(self) -> list[Any]:
        epoch, batch = divmod(self.last_epoch, self.steps_per_epoch)
        factor = self._schedule.factor(epoch, batch, self.steps_per_epoch)
        if factor is None:
            return [group["lr"] for group in self.optimizer.param_groups]
        return [rate * factor for rate in self.base_lrs]

    def state_dict(self) -> dict[str, Any]:
        # Without functions, so that torch.load takes it with weights_only.
        own = ("_schedule", "_first_change")
        return {key: value for key, value in super().state_dict().items() if key not in own}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # If the optimizer was loaded before this was made, the rates of batch 0 replaced its own.
        before, after = self._first_change
        if self.last_epoch == 0 < state_dict["last_epoch"] and _rates_of(self.optimizer) == after:
            _set_rates(self.optimizer, before)
        super().load_state_dict(state_dict)


class LearningRateSchedule(_Scheduled):
    """Sets the rate to the initial one times `multiplier(epoch)`. Step it after every batch.

    A number m means m ** (epoch - start_epoch). Outside its epochs, the rate is left alone.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        steps_per_epoch: int,
        multiplier: float | Callable[[float], float],
        start_epoch: float = 0,
        end_epoch: float | None = None,
        staircase: bool = True,
    ) -> None:
        schedule = schedules.Schedule(multiplier, start_epoch, end_epoch, staircase)
        super().__init__(optimizer, schedule, steps_per_epoch)


class LearningRateWarmup(_Scheduled):
    """Rises from the optimizer's rate divided by the ranks to that rate. Step it after every batch.

    For linear scaling, give the optimizer a single process's rate times size().
    """

    def __init__(
        self, optimizer: Optimizer, steps_per_epoch: int, warmup_epochs: float = 5
    ) -> None:
        ranks = _members(optimizer).communicator().size()
        schedule = schedules.warmup(warmup_epochs, steps_per_epoch, ranks)
        super().__init__(optimizer, schedule, steps_per_epoch)
