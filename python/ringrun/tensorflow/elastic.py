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
        kinds = tf.Variable, keras.Variable, tf.Module, keras.Layer, keras.Optimizer
        return [each for each in keras.tree.flatten(value) if isinstance(each, kinds)]

    def _variables_of(self, holder: Any) -> list[Any]:
        return list(getattr(holder, "variables", [holder]))

    def _copy(self, variable: Any) -> Any:
        return tf.identity(variable)

    def _broadcast_variables(self, variables: list[Any]) -> None:
        broadcast_variables(variables, self.root_rank)
