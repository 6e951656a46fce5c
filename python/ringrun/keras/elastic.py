"""Elastic training for Keras. The manual is docs/elastic-python.md."""

from typing import Any

import keras
from keras import ops
from keras.optimizers import Optimizer

from ringrun.core.recovery import Recovery
from ringrun.core.states import ObjectState, State, VariableState
from ringrun.exceptions import HostsUpdatedInterrupt
from ringrun.keras.backend import backend
from ringrun.keras.collectives import broadcast_variables
from ringrun.keras.models import optimizers_of, without_local
from ringrun.keras.progress import (
    CommitStateCallback,
    UpdateBatchStateCallback,
    UpdateEpochStateCallback,
)

__all__ = [
    "CommitStateCallback",
    "HostsUpdatedInterrupt",
    "KerasState",
    "ObjectState",
    "State",
    "TensorFlowKerasState",
    "UpdateBatchStateCallback",
    "UpdateEpochStateCallback",
    "run",
]

run = Recovery(backend.original_error).run


class KerasState(VariableState):
    """A built model, its optimizers, and other values such as the epoch and the batch."""

    model: Any
    optimizer: Any

    def __init__(
        self, model: Any, optimizer: Optimizer | None = None, backend: Any = None, **values: Any
    ) -> None:
        compiled = getattr(model, "optimizer", None)
        # A worker that comes later needs variables to receive the others' state in.
        for each in (compiled, optimizer):
            if each is not None and model.built and not each.built:
                each.build(model.trainable_variables)
        super().__init__(model=model, optimizer=optimizer or compiled, **values)

    def _holders_in(self, value: Any) -> list[Any]:
        kinds = keras.Layer, Optimizer, keras.Variable
        found = [each for each in keras.tree.flatten(value) if isinstance(each, kinds)]
        models = [each for each in found if isinstance(each, keras.Model)]
        return [*found, *(optimizer for model in models for optimizer in optimizers_of(model))]

    def _variables_of(self, holder: Any) -> list[Any]:
        if isinstance(holder, keras.Variable):
            return [holder]
        return list(holder.variables)

    def _copy(self, variable: Any) -> Any:
        return ops.copy(ops.stop_gradient(variable))

    def _without_local(self, variables: list[Any], local: list[Any]) -> list[Any]:
        optimizers = [each for each in self._holders() if isinstance(each, Optimizer)]
        return without_local(variables, optimizers, local)

    def _broadcast_variables(self, variables: list[Any]) -> None:
        broadcast_variables(variables, self.root_rank)

    def _confirm_results(self) -> None:
        backend.confirm_results(each.value for each in self._variables())

    def reset(self) -> None:
        """Has Keras trace its steps again, since they may hold the old rank and size."""
        for model in self._holders():
            if isinstance(model, keras.Model):
                model.train_function = model.test_function = model.predict_function = None


TensorFlowKerasState = KerasState
