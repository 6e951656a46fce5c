"""The callbacks that keep the progress of fit() in an elastic state, and resume from there."""

import traceback
from collections.abc import Iterator
from typing import Any

from keras.callbacks import Callback

from ringrun.core.states import State
from ringrun.keras.callbacks import Logs


class CommitStateCallback(Callback):
    """Commits after every `batches_per_commit` batches, and after each epoch.

    It does so as the next batch begins, when every other callback has had its say.
    """

    def __init__(self, state: State, batches_per_commit: int = 1) -> None:
        super().__init__()
        if batches_per_commit < 1:
            raise ValueError(f"batches_per_commit must be at least 1, not {batches_per_commit}")
        self.state = state
        self.batches_per_commit = batches_per_commit

    def on_train_begin(self, logs: Logs = None) -> None:
        self._batches_left = self.batches_per_commit
        self.state.check_host_updates()

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        if self._batches_left <= 0:
            self._batches_left = self.batches_per_commit
            self.state.commit()

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        self._batches_left -= self.model.steps_per_execution

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._batches_left = 0

    def on_train_end(self, logs: Logs = None) -> None:
        # A resize now would lose fit()'s result, and undo an early stop.
        self.state.commit_locally()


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
        if self.state.batch > 0:
            _start_next_epoch_at(self.state.batch, _epochs_of_fit())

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


def _start_next_epoch_at(first_batch: int, epochs: Any) -> None:
    # An endless stream starts anew in each fit(), so nothing is gained by reading ahead in it.
    is_stream = epochs.steps_per_epoch and not epochs.data_adapter.num_batches

    def remaining_batches() -> Iterator[tuple[int, int, Any]]:
        del epochs._enumerate_iterator  # Later epochs get the class's again.
        for begin, end, data in epochs._enumerate_iterator():
            if begin >= first_batch:
                yield begin, end, data
            elif not is_stream:
                for _ in range(begin, end + 1):
                    next(data, None)

    epochs._enumerate_iterator = remaining_batches
