"""Horovod's callbacks for model.fit()."""

from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import keras
import numpy as np
from keras import ops
from keras.callbacks import Callback

from ringrun.core import job
from ringrun.core.arrays import arrays
from ringrun.core.metrics import average_metrics
from ringrun.core.process_sets import global_process_set
from ringrun.core.request import Min
from ringrun.core.schedules import Schedule, warmup
from ringrun.core.steps import in_step, mark_as_local
from ringrun.keras.backend import backend
from ringrun.keras.best_note import BestNote
from ringrun.keras.collectives import broadcast_variables
from ringrun.keras.models import optimizers_of, process_set_of, without_local
from ringrun.keras.optimizer import parts_of, updaters_of

__all__ = [
    "BestModelCheckpoint",
    "BroadcastGlobalVariablesCallback",
    "LearningRateScheduleCallback",
    "LearningRateWarmupCallback",
    "MetricAverageCallback",
]

Logs = dict[str, Any] | None


class BroadcastGlobalVariablesCallback(Callback):
    """Gives every rank the root's weights and optimizer state, except `local_variables`.

    That is before the first batch, or after it if some rank has yet to make its variables.
    """

    def __init__(
        self, root_rank: int, device: str = "", local_variables: Iterable[Any] | None = None
    ) -> None:
        super().__init__()
        self.root_rank = root_rank
        self.broadcast_done = False
        self._world: object = None
        self._local_variables: list[Any] = []
        for variable in local_variables or ():
            self.register_local_var(variable)

    def register_local_var(self, var: Any) -> None:
        self._local_variables.append(var)
        mark_as_local(var)

    def set_model(self, model: Any) -> None:
        # After an elastic job's reset, the new workers expect a broadcast.
        world = global_process_set.communicator() if job.is_elastic() else None
        if model is not self.model or world is not self._world:
            self.broadcast_done, self._world = False, world
        super().set_model(model)

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        self.broadcast_done = self.broadcast_done or process_set_of(self.model).excludes_this_rank()
        if self.broadcast_done:
            return
        model, process_set = self.model, process_set_of(self.model)
        optimizers = optimizers_of(model)
        is_built = all(layer.built for layer in model._flatten_layers())
        is_plain = type(model).train_step is keras.Model.train_step
        if is_built and is_plain and not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        states = is_built, all(optimizer.built for optimizer in optimizers)
        has_weights, has_state = arrays.allreduce(np.array(states), op=Min, process_set=process_set)
        if has_weights and has_state:
            self._broadcast_all()
            return
        # The root may have resumed, and the first step already compares the learning rates.
        parts = [part for optimizer in optimizers for part in parts_of(optimizer)]
        early = [each for part in parts for each in (part._iterations, part._learning_rate)]
        early = [each for each in early if isinstance(each, keras.Variable)]
        self._broadcast([*early, *(model.weights if has_weights else ())])

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        if not self.broadcast_done:
            self._broadcast_all()

    def _broadcast_all(self) -> None:
        state = [each for optimizer in optimizers_of(self.model) for each in optimizer.variables]
        self._broadcast([*self.model.weights, *state])
        self.broadcast_done = True

    def _broadcast(self, variables: list[Any]) -> None:
        shared = without_local(variables, optimizers_of(self.model), self._local_variables)
        broadcast_variables(shared, self.root_rank, process_set_of(self.model))


class MetricAverageCallback(Callback):
    """Replaces each epoch's logs by their means over the ranks, for the callbacks after it."""

    def __init__(self, device: str = "") -> None:
        super().__init__()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        logs = {} if logs is None else logs
        process_set = process_set_of(self.model)
        if process_set.excludes_this_rank():
            return
        numbers = {key: value for key, value in logs.items() if isinstance(value, Real)}
        with in_step():
            logs.update(average_metrics(numbers, process_set=process_set))
            for key in sorted(logs.keys() - numbers.keys()):
                if hasattr(logs[key], "shape"):
                    values = ops.convert_to_numpy(logs[key]).astype(np.float64)
                    logs[key] = arrays.allreduce(values, process_set=process_set)


class LearningRateScheduleCallback(Callback):
    """Sets the rate to `initial_lr * multiplier(epoch)`, from `start_epoch` until `end_epoch`.

    A `multiplier` that is a number m means m ** (epoch - start_epoch). Without `staircase`, the
    rate changes with every batch.
    """

    def __init__(
        self,
        initial_lr: float,
        multiplier: float | Callable[[float], float],
        start_epoch: float = 0,
        end_epoch: float | None = None,
        staircase: bool = True,
        momentum_correction: bool = True,
        steps_per_epoch: int | None = None,
    ) -> None:
        super().__init__()
        self.initial_lr = float(initial_lr)
        self.momentum_correction = momentum_correction
        self.steps_per_epoch = steps_per_epoch
        self._schedule = Schedule(multiplier, start_epoch, end_epoch, staircase)
        self._epoch = 0

    def on_train_begin(self, logs: Logs = None) -> None:
        steps = self.steps_per_epoch or self.params.get("steps")
        if not steps and not self._schedule.staircase:
            raise ValueError(
                f"the length of an epoch is unknown; pass steps_per_epoch to {type(self).__name__}"
            )
        self._steps: int = steps or 1
        self._scale_velocities = backend.compiled(self._scale)

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._epoch = epoch

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        factor = self._schedule.factor(self._epoch, batch, self._steps)
        if factor is None:
            return
        old, new = self._rate(), self.initial_lr * factor
        self.model.optimizer.learning_rate = new
        if self.momentum_correction and old not in (0, self._rate()) and self._velocities():
            self._scale_velocities(ops.convert_to_tensor(new / old))

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if logs is not None:
            logs["lr"] = self._rate()

    def _rate(self) -> float:
        return float(ops.convert_to_numpy(self.model.optimizer.learning_rate))

    def _velocities(self) -> list[Any]:
        """These optimizers keep their momentum multiplied by the rate."""
        [optimizer] = updaters_of(self.model.optimizer)
        if optimizer.built and isinstance(optimizer, keras.optimizers.SGD):
            return list(optimizer.momentums)
        if optimizer.built and isinstance(optimizer, keras.optimizers.RMSprop):
            return list(optimizer._momentums)
        return []

    def _scale(self, ratio: Any) -> None:
        for velocity in self._velocities():
            if velocity is not None:
                velocity.assign(velocity * ops.cast(ratio, velocity.dtype))


class LearningRateWarmupCallback(LearningRateScheduleCallback):
    """Raises the rate in a straight line from `initial_lr / size()` to `initial_lr`."""

    def __init__(
        self,
        initial_lr: float,
        warmup_epochs: float = 5,
        momentum_correction: bool = True,
        steps_per_epoch: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(initial_lr, 1, 0, None, False, momentum_correction, steps_per_epoch)
        self.warmup_epochs = warmup_epochs
        self.verbose = verbose

    def on_train_begin(self, logs: Logs = None) -> None:
        super().on_train_begin(logs)
        ranks = len(process_set_of(self.model).ranks)
        self._schedule = warmup(self.warmup_epochs, self._steps, ranks)

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        # Batches that run as one execution get the rate of the last, so that it reaches its goal.
        super().on_train_batch_begin(batch + self.model.steps_per_execution - 1, logs)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        super().on_epoch_end(epoch, logs)
        if self.verbose and epoch < self.warmup_epochs <= epoch + 1:
            print(f"\nEpoch {epoch + 1}: the warm-up has reached a rate of {self._rate():g}.")


class BestModelCheckpoint(keras.callbacks.ModelCheckpoint):
    """Saves the best model so far, on the first rank only. The others need not have it."""

    def __init__(
        self,
        monitor: str = "val_loss",
        verbose: int = 0,
        save_weights_only: bool = False,
        mode: str = "auto",
        save_freq: str | int = "epoch",
        *,
        filepath: Any = None,
    ) -> None:
        stand_in = ".weights.h5" if save_weights_only else ".keras"
        super().__init__(
            filepath or stand_in, monitor, verbose, True, save_weights_only, mode, save_freq
        )
        self.filepath: str | None = self.filepath if filepath else None

    def on_train_begin(self, logs: Logs = None) -> None:
        if self.filepath is None:
            raise ValueError("BestModelCheckpoint needs a file, such as filepath='best.keras'")

    def _save_model(self, *arguments: Any, **options: Any) -> None:
        if job.rank() != process_set_of(self.model).ranks[0]:
            return
        if not job.is_elastic() or "://" in str(self.filepath):
            super()._save_model(*arguments, **options)
            return
        note = BestNote(str(self.filepath), self.monitor)
        if (noted := note.read()) is not None:
            self.best: float | None = noted
        super()._save_model(*arguments, **options)
        if self.best is not None and self.best != noted:
            note.write(float(self.best))
