"""What a model holds: its optimizers, and the variables that all ranks share."""

from collections.abc import Iterable
from typing import Any

from keras.optimizers import Optimizer

from ringrun.core.process_sets import ProcessSet, global_process_set
from ringrun.keras.optimizer import Distribution, distribution_of, parts_of


def optimizers_of(model: Any) -> list[Optimizer]:
    """A model with its own train_step may have several, under any names."""
    return [value for _, value in sorted(vars(model).items()) if isinstance(value, Optimizer)]


def distributions_of(model: Any) -> list[Distribution]:
    return [found for found in map(distribution_of, optimizers_of(model)) if found is not None]


def process_set_of(model: Any) -> ProcessSet:
    return next((each.process_set for each in distributions_of(model)), global_process_set)


def without_local(
    variables: Iterable[Any], optimizers: list[Optimizer], also_local: Iterable[Any] = ()
) -> list[Any]:
    """Leaves out local variables, their slots in the optimizers, and unreduced gradients."""
    distributions = filter(None, map(distribution_of, optimizers))
    local = set(map(id, also_local)).union(*(each.local.ids() for each in distributions))
    parts = [part for optimizer in optimizers for part in parts_of(optimizer)]
    left_out = local.union(id(each) for part in parts for each in _local_state(part, local))
    return [each for each in variables if id(each) not in left_out]


def _local_state(optimizer: Optimizer, local: set[int]) -> list[Any]:
    own = list(getattr(optimizer, "_accumulated_gradients", ()))
    trained = optimizer._trainable_variables
    for name, slots in vars(optimizer).items():
        # Keras keeps each kind of slot in a list that parallels the trained variables.
        if name != "_variables" and isinstance(slots, list) and len(slots) == len(trained):
            own += [slot for slot, each in zip(slots, trained, strict=True) if id(each) in local]
    return own
