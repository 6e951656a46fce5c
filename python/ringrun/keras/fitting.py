"""Makes Keras's own callbacks take the same decision on every rank, in whatever order they come.

A check after the fact could not do that: ranks that restore the weights of different epochs at the
end of fit() never meet in a collective again.
"""

from typing import Any

from keras.callbacks import Callback, CallbackList, EarlyStopping, ReduceLROnPlateau

from ringrun.core import job, steps
from ringrun.core.agreement import describe_values
from ringrun.core.objects import allgather_object
from ringrun.exceptions import MismatchError, OutOfSyncError
from ringrun.keras.callbacks import (
    BestModelCheckpoint,
    BroadcastGlobalVariablesCallback,
    Logs,
    MetricAverageCallback,
)
from ringrun.keras.models import distributions_of, process_set_of
from ringrun.keras.progress import CommitStateCallback, UpdateBatchStateCallback

_FIX = "give every rank the same EarlyStopping and ReduceLROnPlateau, and as many batches"
_SETTINGS = (
    "monitor",
    "mode",
    "patience",
    "baseline",
    "restore_best_weights",
    "start_from_epoch",
    "cooldown",
    "factor",
    "min_lr",
)


def _described(decider: Callback) -> str:
    settings = {key: getattr(decider, key) for key in _SETTINGS if hasattr(decider, key)}
    settings["min_delta"] = abs(decider.min_delta)  # Keras changes its sign on first use.
    listed = ", ".join(f"{key}={value!r}" for key, value in settings.items())
    return f"{type(decider).__name__}({listed})"


class _AverageMonitored(Callback):
    """Stands right before a callback that decides, and averages the one value that it reads."""

    def __init__(self, decider: Callback, expects_peers: bool) -> None:
        super().__init__()
        self._decider = decider
        self._expects_peers = expects_peers
        self._before_epoch = steps.latest

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._before_epoch = steps.latest

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        logs = {} if logs is None else logs
        # Only its exchanges show that a train_step has a distributed tape.
        has_exchanged = steps.latest is not self._before_epoch
        decider = self._decider
        process_set = steps.latest[1] if has_exchanged else process_set_of(self.model)
        if not (has_exchanged or self._expects_peers) or process_set.excludes_this_rank():
            return
        description = _described(decider)
        try:
            answers = allgather_object((description, logs.get(decider.monitor)), None, process_set)
        except MismatchError as error:
            raise MismatchError(f"{error}, before {description}; {_FIX}") from None
        descriptions, values = zip(*answers, strict=True)
        if len(set(descriptions)) > 1:
            found = describe_values(dict(zip(process_set.ranks, descriptions, strict=True)))
            raise OutOfSyncError(f"the ranks have different callbacks ({found}); {_FIX}")
        # Perhaps only some ranks validate.
        if known := [value for value in values if value is not None]:
            logs[decider.monitor] = sum(known) / len(known)


def _place_of(callback: Callback) -> int:
    """BestModelCheckpoint may be on one rank only, so it cannot average, and follows those that
    do. The elastic callbacks must see what all others have done."""
    last = BestModelCheckpoint, UpdateBatchStateCallback, CommitStateCallback
    return next((at for at, kind in enumerate(last) if isinstance(callback, kind)), -1)


def _arranged(model: Any, callbacks: list[Callback]) -> list[Callback]:
    ours = BroadcastGlobalVariablesCallback | MetricAverageCallback
    expects_peers = any(distributions_of(model)) or any(isinstance(c, ours) for c in callbacks)
    arranged = []
    for callback in sorted(callbacks, key=_place_of):
        if isinstance(callback, EarlyStopping | ReduceLROnPlateau):
            arranged.append(_AverageMonitored(callback, expects_peers))
        if not isinstance(callback, _AverageMonitored):
            arranged.append(callback)
    return arranged


def arrange_callbacks_from_now_on() -> None:
    """Keras tells an optimizer nothing of fit(), so this wraps the list that fit() makes."""
    set_model = CallbackList.set_model

    def arrange_and_set_model(self: CallbackList, model: Any) -> None:
        if model and job.is_initialized():
            self.callbacks = _arranged(model, self.callbacks)
        set_model(self, model)

    CallbackList.set_model = arrange_and_set_model
