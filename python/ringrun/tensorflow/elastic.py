"""Elastic training for TensorFlow. The manual is docs/elastic-python.md."""

from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf

from ringrun.core.recovery import Recovery
from ringrun.core.states import ObjectState, State, VariableState
from ringrun.exceptions import HostsUpdatedInterrupt
from ringrun.tensorflow.collectives import broadcast_variables
from ringrun.tensorflow.graph import original_error
from ringrun.tensorflow.objects import require_eager

__all__ = [
    "HostsUpdatedInterrupt",
    "ObjectState",
    "State",
    "TensorFlowKerasState",  # noqa: F822
    "TensorFlowState",
    "run",
]

run = Recovery(original_error).run


def __getattr__(name: str) -> Any:
    if name != "TensorFlowKerasState":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ringrun.keras.elastic import KerasState  # It imports this package in turn.

    return KerasState


def _is_of_keras(value: Any) -> bool:
    return isinstance(value, keras.Variable | keras.Layer | keras.Optimizer)


def _is_holder(value: Any) -> bool:
    return isinstance(value, tf.Variable | tf.Module) or _is_of_keras(value)


class TensorFlowState(VariableState):
    """Variables, or modules that hold them, and other values such as the step."""

    variables: list[Any]

    def __init__(
        self, variables: Iterable[Any] | None = None, session: None = None, **values: Any
    ) -> None:
        require_eager(session)
        if variables is None:
            raise ValueError("TensorFlow 2 keeps no list of global variables; pass `variables`")
        super().__init__(variables=list(variables), **values)

    def _holders_in(self, value: Any) -> list[Any]:
        found = [each for each in keras.tree.flatten(value) if _is_holder(each)]
        # A module's own list of variables lacks those of Keras.
        modules = [each for each in found if isinstance(each, tf.Module)]
        return [
            *found,
            *(each for module in modules for each in module._flatten(predicate=_is_of_keras)),
        ]

    def _variables_of(self, holder: Any) -> list[Any]:
        return list(getattr(holder, "variables", [holder]))

    def _without_local(self, variables: list[Any], local: list[Any]) -> list[Any]:
        if optimizers := [each for each in self._holders() if isinstance(each, keras.Optimizer)]:
            from ringrun.keras.models import without_local

            return without_local(variables, optimizers, local)
        left_out = set(map(id, local))
        return [each for each in variables if id(each) not in left_out]

    def _copy(self, variable: Any) -> Any:
        return tf.identity(variable)

    def _broadcast_variables(self, variables: list[Any]) -> None:
        broadcast_variables(variables, self.root_rank)
