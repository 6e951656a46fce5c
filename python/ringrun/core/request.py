"""What a collective is to do, apart from its tensors."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from ringrun.core.process_sets import ProcessSet


class ReduceOp(IntEnum):
    Average = 0
    Sum = 1
    Adasum = 2
    Min = 3
    Max = 4
    Product = 5


Average = ReduceOp.Average
Sum = ReduceOp.Sum
Adasum = ReduceOp.Adasum
Min = ReduceOp.Min
Max = ReduceOp.Max
Product = ReduceOp.Product

# The values of ringrun_collective.
ALLREDUCE, BROADCAST, ALLGATHER, REDUCESCATTER, ALLTOALL = range(5)


class Request(NamedTuple):
    """native/operation.cpp reads the fields by position."""

    collective: int
    name: str | None
    process_set: ProcessSet
    op: int = Sum
    prescale: float = 1.0
    postscale: float = 1.0
    root: int = 0
    splits: Sequence[int] | None = None


# A Request as a plain tuple, which is far quicker to make.
Fields = tuple[int, str | None, ProcessSet, int, float, float, int, Sequence[int] | None]


def choose_op(average: bool | None, op: int | None) -> int:
    """Horovod takes either argument, and averages by default."""
    if op is None:
        return Average if average is None or average else Sum
    if average is not None:
        raise ValueError("op replaces average; give only one of them")
    return op


def predivided(op: int, gradient_predivide_factor: float) -> tuple[float, float]:
    """The prescale and postscale factors of an optimizer."""
    if gradient_predivide_factor != 1 and op != Average:
        raise ValueError("gradient_predivide_factor needs op=Average")
    return 1 / gradient_predivide_factor, gradient_predivide_factor


def checked_passes(passes: int) -> int:
    if not isinstance(passes, int) or passes < 1:
        raise ValueError(f"backward_passes_per_step is {passes!r}, but must be 1 or more")
    return passes


def subname(name: str | None, part: str) -> str | None:
    """The name of one of the collectives that make up an operation."""
    return f"{name}.{part}" if name else None
