"""Horovod's collectives, for the tensors of any framework.

A name that ends in an underscore works in place. One with `_async` returns a handle at once, and
the tensors must stay untouched until synchronize(handle). A `grouped_` one takes a list of tensors,
which succeed or fail together. Ranks match operations by `name`, in any order, and unnamed ones in
the order of the calls.
"""

from collections.abc import Sequence
from typing import Any

from ringrun.core.dispatch import Dispatcher, Handle, first, whole
from ringrun.core.framework import Compressor, NoCompression, T
from ringrun.core.process_sets import ProcessSet, global_process_set
from ringrun.core.request import (
    ALLGATHER,
    ALLREDUCE,
    ALLTOALL,
    BROADCAST,
    REDUCESCATTER,
    Average,
    Request,
    Sum,
    choose_op,
)


class Collectives(Dispatcher[T]):
    def allreduce(
        self,
        tensor: T,
        average: bool | None = None,
        name: str | None = None,
        compression: Compressor = NoCompression,
        op: int | None = None,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
        process_set: ProcessSet = global_process_set,
    ) -> T:
        """Combines the tensors of all ranks, element by element. The default op is Average."""
        op = choose_op(average, op)
        request = Request(ALLREDUCE, name, process_set, op, prescale_factor, postscale_factor)
        return self.run_compressed(request, (tensor,), compression)[0]

    def allreduce_(
        self,
        tensor: T,
        average: bool | None = None,
        name: str | None = None,
        op: int | None = None,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
        process_set: ProcessSet = global_process_set,
    ) -> T:
        op = choose_op(average, op)
        request = ALLREDUCE, name, process_set, op, prescale_factor, postscale_factor, 0, None
        return self.run_in_place(request, (tensor,))[0]

    def allreduce_async(
        self,
        tensor: T,
        average: bool | None = None,
        name: str | None = None,
        op: int | None = None,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
        process_set: ProcessSet = global_process_set,
    ) -> Handle[T]:
        op = choose_op(average, op)
        request = Request(ALLREDUCE, name, process_set, op, prescale_factor, postscale_factor)
        return Handle(self.submit(request, (tensor,)), first)

    def allreduce_async_(
        self,
        tensor: T,
        average: bool | None = None,
        name: str | None = None,
        op: int | None = None,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
        process_set: ProcessSet = global_process_set,
    ) -> Handle[T]:
        op = choose_op(average, op)
        request = Request(ALLREDUCE, name, process_set, op, prescale_factor, postscale_factor)
        return Handle(self.submit(request, (tensor,), in_place=True), first)

    def grouped_allreduce(
        self,
        tensors: Sequence[T],
        average: bool | None = None,
        name: str | None = None,
        compression: Compressor = NoCompression,
        op: int | None = None,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
        process_set: ProcessSet = global_process_set,
    ) -> list[T]:
        op = choose_op(average, op)
        request = Request(ALLREDUCE, name, process_set, op, prescale_factor, postscale_factor)
        return self.run_compressed(request, tensors, compression)

    def grouped_allreduce_(
        self,
        tensors: Sequence[T],
        average: bool | None = None,
        name: str | None = None,
        op: int | None = None,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
        process_set: ProcessSet = global_process_set,
    ) -> list[T]:
        op = choose_op(average, op)
        request = Request(ALLREDUCE, name, process_set, op, prescale_factor, postscale_factor)
        return self.run_in_place(request, tensors)

    def grouped_allreduce_async(
        self,
        tensors: Sequence[T],
        average: bool | None = None,
        name: str | None = None,
        op: int | None = None,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
        process_set: ProcessSet = global_process_set,
    ) -> Handle[list[T]]:
        op = choose_op(average, op)
        request = Request(ALLREDUCE, name, process_set, op, prescale_factor, postscale_factor)
        return Handle(self.submit(request, tensors), whole)

    def grouped_allreduce_async_(
        self,
        tensors: Sequence[T],
        average: bool | None = None,
        name: str | None = None,
        op: int | None = None,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
        process_set: ProcessSet = global_process_set,
    ) -> Handle[list[T]]:
        op = choose_op(average, op)
        request = Request(ALLREDUCE, name, process_set, op, prescale_factor, postscale_factor)
        return Handle(self.submit(request, tensors, in_place=True), whole)

    def allgather(
        self, tensor: T, name: str | None = None, process_set: ProcessSet = global_process_set
    ) -> T:
        """Joins the tensors of all ranks along the first dimension, which may differ."""
        return self.run(Request(ALLGATHER, name, process_set), (tensor,))[0]

    def allgather_async(
        self, tensor: T, name: str | None = None, process_set: ProcessSet = global_process_set
    ) -> Handle[T]:
        return Handle(self.submit(Request(ALLGATHER, name, process_set), (tensor,)), first)

    def grouped_allgather(
        self,
        tensors: Sequence[T],
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> list[T]:
        return self.run(Request(ALLGATHER, name, process_set), tensors)

    def grouped_allgather_async(
        self,
        tensors: Sequence[T],
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> Handle[list[T]]:
        return Handle(self.submit(Request(ALLGATHER, name, process_set), tensors), whole)

    def broadcast(
        self,
        tensor: T,
        root_rank: int,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> T:
        """The tensor of `root_rank`, which is a rank of the job even in a process set."""
        return self.run(Request(BROADCAST, name, process_set, root=root_rank), (tensor,))[0]

    def broadcast_(
        self,
        tensor: T,
        root_rank: int,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> T:
        request = BROADCAST, name, process_set, Sum, 1.0, 1.0, root_rank, None
        return self.run_in_place(request, (tensor,))[0]

    def broadcast_async(
        self,
        tensor: T,
        root_rank: int,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> Handle[T]:
        return Handle(
            self.submit(Request(BROADCAST, name, process_set, root=root_rank), (tensor,)), first
        )

    def broadcast_async_(
        self,
        tensor: T,
        root_rank: int,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> Handle[T]:
        return Handle(
            self.submit(
                Request(BROADCAST, name, process_set, root=root_rank), (tensor,), in_place=True
            ),
            first,
        )

    def grouped_broadcast_(
        self,
        tensors: Sequence[T],
        root_rank: int,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> list[T]:
        return self.run_in_place(Request(BROADCAST, name, process_set, root=root_rank), tensors)

    def reducescatter(
        self,
        tensor: T,
        name: str | None = None,
        compression: Compressor = NoCompression,
        op: int = Average,
        process_set: ProcessSet = global_process_set,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
    ) -> T:
        """This rank's rows of an allreduce. The first (rows mod size) ranks get one more."""
        request = Request(REDUCESCATTER, name, process_set, op, prescale_factor, postscale_factor)
        return self.run_compressed(request, (tensor,), compression)[0]

    def reducescatter_async(
        self,
        tensor: T,
        name: str | None = None,
        op: int = Average,
        process_set: ProcessSet = global_process_set,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
    ) -> Handle[T]:
        request = Request(REDUCESCATTER, name, process_set, op, prescale_factor, postscale_factor)
        return Handle(self.submit(request, (tensor,)), first)

    def grouped_reducescatter(
        self,
        tensors: Sequence[T],
        name: str | None = None,
        compression: Compressor = NoCompression,
        op: int = Average,
        process_set: ProcessSet = global_process_set,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
    ) -> list[T]:
        request = Request(REDUCESCATTER, name, process_set, op, prescale_factor, postscale_factor)
        return self.run_compressed(request, tensors, compression)

    def grouped_reducescatter_async(
        self,
        tensors: Sequence[T],
        name: str | None = None,
        op: int = Average,
        process_set: ProcessSet = global_process_set,
        prescale_factor: float = 1.0,
        postscale_factor: float = 1.0,
    ) -> Handle[list[T]]:
        request = Request(REDUCESCATTER, name, process_set, op, prescale_factor, postscale_factor)
        return Handle(self.submit(request, tensors), whole)

    def alltoall(
        self,
        tensor: T,
        splits: Any = None,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> Any:
        """Sends the next `splits[r]` rows to each rank r, or equal shares, and joins what arrives.

        With `splits`, it returns that and the number of rows from each rank.
        """
        request = Request(ALLTOALL, name, process_set, splits=_as_list(splits))
        [output], [received] = self.run_ragged(request, (tensor,))
        return output if splits is None else (output, self.framework.integers(received))

    def alltoall_async(
        self,
        tensor: T,
        splits: Any = None,
        name: str | None = None,
        process_set: ProcessSet = global_process_set,
    ) -> Handle[tuple[T, Any]]:
        request = Request(ALLTOALL, name, process_set, splits=_as_list(splits))
        return Handle(
            self.submit(request, (tensor,)),
            lambda ended: (first(ended), self.framework.integers(ended.splits(0))),
        )


def _as_list(splits: Any) -> Any:
    return splits.tolist() if hasattr(splits, "tolist") else splits
