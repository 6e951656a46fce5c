"""Divides an optimizer's parameters among buckets, in the same way on every rank."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from ringrun.core.agreement import ballot_for, is_unanimous, require_same
from ringrun.core.arrays import arrays
from ringrun.core.framework import Compressor
from ringrun.core.request import Request, Sum
from ringrun.torch.buckets import Bucket, DenseBucket, SparseBucket, layout_of

Groups = int | Sequence[Sequence[Tensor]] | None

# A bucket's gradients exist twice until it is full, so host buckets are small. NCCL needs more to
# reach its bandwidth.
_HOST_BUCKET_BYTES = 2 << 20
_GPU_BUCKET_BYTES = 25 << 20


def names_by_id(named_parameters: Iterable[Any] | None, used: Iterable[Tensor]) -> dict[int, str]:
    if named_parameters is None:
        return {}
    pairs = list(named_parameters)
    if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
        raise ValueError("named_parameters must be (name, parameter) pairs, as the model's are")
    names: dict[int, str] = {}
    seen: set[str] = set()
    for name, parameter in pairs:
        if name in seen:
            raise ValueError(f"named_parameters has {name!r} twice; give each model a prefix")
        seen.add(name)
        names.setdefault(id(parameter), name)
    if missing := sum(id(parameter) not in names for parameter in used):
        raise ValueError(f"named_parameters lacks {missing} of the optimizer's parameters")
    return names


def check_groups(groups: Groups) -> None:
    if groups is None or (isinstance(groups, int) and groups > 0):
        return
    if not isinstance(groups, list | tuple) or not all(
        isinstance(group, list | tuple) and all(isinstance(each, Tensor) for each in group)
        for group in groups
    ):
        raise ValueError("groups must be a positive number, or a list of lists of parameters")


@dataclass
class Planner:
    request: Request  # Its name is the optimizer's.
    compression: Compressor
    groups: Groups
    sparse_as_dense: bool
    names: dict[int, str]
    _planned: set[int] = field(default_factory=set)
    _sparse: set[int] = field(default_factory=set)

    def start_over(self) -> None:
        self._planned.clear()

    def new_buckets(self, parameters: Iterable[Tensor]) -> list[Bucket]:
        """Buckets for the trainable parameters that have none, in the order of a backward pass."""
        new = {id(p): p for p in parameters if id(p) not in self._planned and p.requires_grad}
        if not new:
            return []
        for number, key in enumerate(new, len(self._planned)):
            self.names.setdefault(key, f"parameter{number}")
        self._agree(list(new.values()))
        self._planned.update(new)
        dense = [each for key, each in new.items() if key not in self._sparse][::-1]
        sparse = [[each] for key, each in new.items() if key in self._sparse]
        buckets: list[Bucket] = [SparseBucket(alone, self._named(alone)) for alone in sparse]
        for members in self._divide(dense):
            buckets.append(DenseBucket(members, self._named(members), self.compression))
        return buckets

    def _named(self, members: Sequence[Tensor]) -> Request:
        more = f" and {len(members) - 1} more" if len(members) > 1 else ""
        return self.request._replace(
            name=f"{self.request.name}: {self.names[id(members[0])]}{more}"
        )

    def _agree(self, parameters: list[Tensor]) -> None:
        """Checks that all ranks have these parameters, and learns which gradients are sparse.

        A rank that has not used a parameter cannot know that by itself.
        """
        process_set = self.request.process_set

        def total(values: Any, part: str) -> Any:
            name = f"{self.request.name}.{part}"
            return arrays.allreduce(values, name=name, op=Sum, process_set=process_set)

        layouts = [f"{self.names[id(each)]!r} {layout_of(each)}" for each in parameters]
        if not is_unanimous(total(ballot_for(repr(layouts).encode()), "parameters")):
            fix = "build the same model on every rank, and freeze the same parts"
            require_same(layouts, "trainable parameters", fix, process_set)
        if not self.sparse_as_dense:
            seen = [
                id(p) in self._sparse or getattr(p.grad, "is_sparse", False) for p in parameters
            ]
            self._sparse.update(id(parameters[at]) for at in np.flatnonzero(total(seen, "sparse")))

    def _divide(self, parameters: list[Tensor]) -> Iterator[list[Tensor]]:
        group_of: dict[int, int] = {}
        if isinstance(self.groups, int):
            count = len(parameters)
            group_of = {id(p): index * self.groups // count for index, p in enumerate(parameters)}
        elif self.groups is not None:
            group_of = {id(p): index for index, group in enumerate(self.groups) for p in group}

        filling: dict[object, tuple[list[Tensor], int]] = {}
        for parameter in parameters:
            group = group_of.get(id(parameter))
            kind = (parameter.device, parameter.dtype, group)
            members, size = filling.pop(kind, ([], 0))
            members.append(parameter)
            size += parameter.numel() * parameter.element_size()
            limit = _HOST_BUCKET_BYTES if parameter.is_cpu else _GPU_BUCKET_BYTES
            if group is None and size >= limit:
                yield members
            else:
                filling[kind] = members, size
        yield from (members for members, _ in filling.values())
