"""Means over the ranks of losses, accuracies and the like."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat, TypeVar, overload

import numpy as np

from ringrun.core.agreement import BALLOT_SIZE, ballot_for, is_unanimous, require_same
from ringrun.core.arrays import arrays
from ringrun.core.process_sets import ProcessSet, global_process_set
from ringrun.core.request import Sum
from ringrun.exceptions import MismatchError

Key = TypeVar("Key")


@overload
def average_metrics(
    values: Mapping[Key, SupportsFloat], weight: SupportsFloat = ..., process_set: ProcessSet = ...
) -> dict[Key, float]: ...
@overload
def average_metrics(
    values: Sequence[SupportsFloat], weight: SupportsFloat = ..., process_set: ProcessSet = ...
) -> list[float]: ...
@overload
def average_metrics(
    values: SupportsFloat, weight: SupportsFloat = ..., process_set: ProcessSet = ...
) -> float: ...
def average_metrics(
    values: Any, weight: SupportsFloat = 1.0, process_set: ProcessSet = global_process_set
) -> Any:
    """Gives every rank the same weighted means of a number, a list or a dict of numbers.

    `weight` is usually the number of samples behind this rank's values. With a weight of 0 they
    are ignored, even if they are NaN.
    """
    if isinstance(values, Mapping):
        keys = sorted(values, key=repr)
        means = _means(list(map(repr, keys)), [values[key] for key in keys], weight, process_set)
        by_key = dict(zip(keys, means, strict=True))
        return {key: by_key[key] for key in values}
    if isinstance(values, Sequence) or len(getattr(values, "shape", ())) > 0:
        labels = [f"item {index}" for index in range(len(values))]
        return _means(labels, list(values), weight, process_set)
    return _means(["one number"], [values], weight, process_set)[0]


def as_float(value: Any) -> float:
    # PyTorch warns of float() on a tensor that has a gradient.
    return float(value.item() if hasattr(value, "item") else value)


def _means(
    labels: list[str], values: list[Any], weight: SupportsFloat, process_set: ProcessSet
) -> list[float]:
    weight = as_float(weight)
    if not 0 <= weight < math.inf:
        raise ValueError(f"the weight is {weight}, but must be a finite number from 0 up")
    terms = [as_float(value) * weight if weight else 0.0 for value in values]
    sums = np.concatenate([ballot_for(repr(labels).encode()), [weight], terms])
    fix = "pass the same ones on every rank, with weight=0 where there is no data"
    try:
        arrays.allreduce_(sums, op=Sum, process_set=process_set)
    except MismatchError as error:
        raise MismatchError(f"{error}; in average_metrics() of {labels}, {fix}") from None
    if not is_unanimous(sums[:BALLOT_SIZE]):
        require_same(labels, "metrics", fix, process_set)
    total, *totals = sums[BALLOT_SIZE:].tolist()
    if total == 0:
        raise ValueError("every rank has a weight of 0, so there is no mean")
    return [each / total for each in totals]
