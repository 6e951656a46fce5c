"""Makes Keras's own callbacks take the same decision on every rank, in whatever order they come.

A check after the fact could not do that: ranks that restore the weights of different epochs at the
end of fit() never meet in a collective again.
"""

from typing import Any

from keras.callbacks import Callback, CallbackList, EarlyStopping, ReduceLROnPlateau

from ringrun.core.agreement import describe_values
from ringrun.core.objects import allgather_object
from ringrun.exceptions import MismatchError, OutOfSyncError
from ringrun.keras.callbacks import (
    BestModelCheckpoint,
    BroadcastGlobalVariablesCallback,
    Logs,
    MetricAverageCallback,
    distributions_of,
    process_set_of,
)

_FIX = "give every rank the same EarlyStopping and ReduceLROnPlateau, and as many batches"
_SETTINGS = ("monitor", "mode", "patience", "min_delta", "baseline", "restore_best_weights")


class _AverageMonitored(Callback):
    """Stands right before a callback that decides, and averages the one value that it reads."""

    def __init__(self, decider: Callback) -> None:
        super().__init__()
        self._decider = decider

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        logs = {} if logs is None else logs
        decider, process_set = self._decider, process_set_of(self.model)
        settings = [
            f"{key}={getattr(decider, key)!r}" for key in _SETTINGS if hasattr(decider, key)
        ]
        description = f"{type(decider).__name__}({', '.join(settings)})"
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


def _is_distributed(model: Any, callbacks: list[Callback]) -> bool:
    ours = BroadcastGlobalVariablesCallback | MetricAverageCallback
    if not distributions_of(model) and not any(isinstance(each, ours) for each in callbacks):
        return False
    return not process_set_of(model).excludes_this_rank()


def _arranged(callbacks: list[Callback]) -> list[Callback]:
    """BestModelCheckpoint may be on one rank only, so it cannot average. It goes last instead."""
    arranged = []
    for callback in sorted(callbacks, key=lambda each: isinstance(each, BestModelCheckpoint)):
        if isinstance(callback, EarlyStopping | ReduceLROnPlateau):
            arranged.append(_AverageMonitored(callback))
        if not isinstance(callback, _AverageMonitored):
            arranged.append(callback)
    return arranged


def arrange_callbacks_from_now_on() -> None:
    """Keras tells an optimizer nothing of fit(), so this wraps the list that fit() makes."""
    set_model = CallbackList.set_model

    def arrange_and_set_model(self: CallbackList, model: Any) -> None:
        if model and _is_distributed(model, self.callbacks):
            self.callbacks = _arranged(self.callbacks)
        set_model(self, model)

    CallbackList.set_model = arrange_and_set_model
