"""The callbacks that keep the progress of fit() in an elastic state, and resume from there."""

import math
import traceback
from collections.abc import Iterator
from typing import Any

from keras import Variable
from keras.callbacks import Callback

from ringrun.core.states import State
from ringrun.keras.callbacks import Logs
from ringrun.keras.models import optimizers_of
from ringrun.keras.optimizer import updaters_of


class CommitStateCallback(Callback):
    """Commits after every `batches_per_commit` batches, and after each epoch.

    It runs after all other callbacks. Within an epoch it commits as the next batch begins, so that
    a resumed epoch has a batch left.
    """

    def __init__(self, state: State, batches_per_commit: int = 1) -> None:
        super().__init__()
        if batches_per_commit < 1:
            raise ValueError(f"batches_per_commit must be at least 1, not {batches_per_commit}")
        self.state = state
        self.batches_per_commit = batches_per_commit

    def on_train_begin(self, logs: Logs = None) -> None:
        self._batches_left = self.batches_per_commit
        self._has_trained = False
        self.state.check_host_updates()

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        if self._batches_left <= 0:
            self._commit()

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        self._batches_left -= self.model.steps_per_execution

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._has_trained = True
        # A resize at the end would lose fit()'s result, and undo an early stop.
        if epoch + 1 < self.params["epochs"] and not self.model.stop_training:
            self._commit()

    def on_train_end(self, logs: Logs = None) -> None:
        if self._has_trained:  # Or else a job that only fails would seem to make progress.
            self.state.commit_locally()

    def _commit(self) -> None:
        self._batches_left = self.batches_per_commit
        self.state.commit()


def _having(state: State, name: str) -> Any:
    if not hasattr(state, name):
        raise ValueError(f"the state has no {name}; pass {name}=0 when you make it")
    return state


class UpdateEpochStateCallback(Callback):
    """Counts the finished epochs in `state.epoch`."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = _having(state, "epoch")

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self.state.epoch += 1


class UpdateBatchStateCallback(Callback):
    """Counts an epoch's finished batches in `state.batch`, and has fit() start after them."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = _having(state, "batch")

    def on_train_begin(self, logs: Logs = None) -> None:
        self._is_first_epoch = True
        parts = [part for each in optimizers_of(self.model) for part in updaters_of(each)]
        rates = [part._learning_rate for part in parts] if self.state.batch > 0 else []
        self._rates = [(each, each.numpy().item()) for each in rates if isinstance(each, Variable)]

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        if not self._is_first_epoch:
            return
        self._is_first_epoch = False
        for variable, rate in self._rates:  # A scheduler has seen this epoch begin before.
            variable.assign(rate)
        epoch = getattr(self.state, "epoch", epoch)
        if epoch > 0 or self.state.batch > 0:
            _resume(_epochs_of_fit(), epoch, self.state.batch)

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        self.state.batch = batch + 1

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self.state.batch = 0


def _epochs_of_fit() -> Any:
    """Keras has no initial_batch, and shows its iterator to no callback."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_name == "fit" and "epoch_iterator" in frame.f_locals:
            return frame.f_locals["epoch_iterator"]
    raise RuntimeError("UpdateBatchStateCallback can resume an epoch only in Keras's own fit()")


def _resume(epochs: Any, epoch: int, first_batch: int) -> None:
    """Has the next epoch start where an uninterrupted fit() would be."""
    steps, length = epochs.steps_per_epoch, epochs.data_adapter.num_batches
    # An endless stream starts anew in each fit(), so nothing is gained by reading ahead in it.
    is_stream = steps and not length
    # With steps_per_epoch, one pass through the data may serve several epochs.
    earlier_epochs = epoch % math.ceil(length / steps) if steps and length else 0

    def drop(begin: int, end: int, data: Any) -> None:
        for _ in range(begin, end + 1):
            next(data, None)

    def remaining_batches() -> Iterator[tuple[int, int, Any]]:
        del epochs._enumerate_iterator  # Later epochs get the class's again.
        for _ in range(earlier_epochs):
            for batches in epochs._enumerate_iterator():
                drop(*batches)
        for batches in epochs._enumerate_iterator():
            if batches[0] >= first_batch:
                yield batches
            elif not is_stream:
                drop(*batches)

    epochs._enumerate_iterator = remaining_batches
