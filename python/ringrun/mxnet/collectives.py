"""Horovod's collectives for MXNet. Each returns once it has ended, so `priority` has no effect."""

from collections.abc import Sequence
from typing import Any

from mxnet.ndarray import NDArray

from ringrun.core.framework import NoCompression
from ringrun.core.process_sets import ProcessSet, global_process_set
from ringrun.core.request import Average
from ringrun.mxnet.framework import arrays


def allreduce(
    tensor: NDArray,
    average: bool | None = None,
    name: str | None = None,
    priority: int = 0,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
    op: int | None = None,
) -> NDArray:
    factors = prescale_factor, postscale_factor
    return arrays.allreduce(tensor, average, name, NoCompression, op, *factors, process_set)


def allreduce_(
    tensor: NDArray,
    average: bool | None = None,
    name: str | None = None,
    priority: int = 0,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
    op: int | None = None,
) -> NDArray:
    factors = prescale_factor, postscale_factor
    return arrays.allreduce_(tensor, average, name, op, *factors, process_set)


def grouped_allreduce(
    tensors: Sequence[NDArray],
    average: bool | None = None,
    name: str | None = None,
    priority: int = 0,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
    op: int | None = None,
) -> list[NDArray]:
    factors = prescale_factor, postscale_factor
    return arrays.grouped_allreduce(
        tensors, average, name, NoCompression, op, *factors, process_set
    )


def grouped_allreduce_(
    tensors: Sequence[NDArray],
    average: bool | None = None,
    name: str | None = None,
    priority: int = 0,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
    op: int | None = None,
) -> list[NDArray]:
    factors = prescale_factor, postscale_factor
    return arrays.grouped_allreduce_(tensors, average, name, op, *factors, process_set)


def allgather(
    tensor: NDArray,
    name: str | None = None,
    priority: int = 0,
    process_set: ProcessSet = global_process_set,
) -> NDArray:
    return arrays.allgather(tensor, name, process_set)


def grouped_allgather(
    tensors: Sequence[NDArray],
    name: str | None = None,
    priority: int = 0,
    process_set: ProcessSet = global_process_set,
) -> list[NDArray]:
    return arrays.grouped_allgather(tensors, name, process_set)


def broadcast(
    tensor: NDArray,
    root_rank: int,
    name: str | None = None,
    priority: int = 0,
    process_set: ProcessSet = global_process_set,
) -> NDArray:
    return arrays.broadcast(tensor, root_rank, name, process_set)


def broadcast_(
    tensor: NDArray,
    root_rank: int,
    name: str | None = None,
    priority: int = 0,
    process_set: ProcessSet = global_process_set,
) -> NDArray:
    return arrays.broadcast_(tensor, root_rank, name, process_set)


def alltoall(
    tensor: NDArray,
    splits: Any = None,
    name: str | None = None,
    priority: int = 0,
    process_set: ProcessSet = global_process_set,
) -> Any:
    splits = splits.asnumpy() if isinstance(splits, NDArray) else splits
    return arrays.alltoall(tensor, splits, name, process_set)


def reducescatter(
    tensor: NDArray,
    op: int = Average,
    name: str | None = None,
    priority: int = 0,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> NDArray:
    factors = prescale_factor, postscale_factor
    return arrays.reducescatter(tensor, name, NoCompression, op, process_set, *factors)


def grouped_reducescatter(
    tensors: Sequence[NDArray],
    op: int = Average,
    name: str | None = None,
    priority: int = 0,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> list[NDArray]:
    factors = prescale_factor, postscale_factor
    return arrays.grouped_reducescatter(tensors, name, NoCompression, op, process_set, *factors)
