"""Hands requests to the native module, and holds those that are under way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from ringrun import _native
from ringrun.core.framework import Compressor, Framework, NoCompression, T
from ringrun.core.request import Fields, Request

Result = TypeVar("Result")


class Handle(Generic[Result]):
    """An operation that has been submitted. It goes on if the handle is dropped."""

    __slots__ = ("_operation", "_unpack")

    def __init__(
        self, operation: _native.Handle[Any], unpack: Callable[[_native.Handle[Any]], Result]
    ) -> None:
        self._operation = operation
        self._unpack = unpack

    def poll(self) -> bool:
        return self._operation.poll()

    def wait(self) -> Result:
        return self._unpack(self._operation)


def poll(handle: Handle[Any]) -> bool:
    """Whether synchronize(handle) would return at once."""
    return handle.poll()


def synchronize(handle: Handle[Result]) -> Result:
    """Waits for an operation, and returns its result or raises its error."""
    return handle.wait()


def whole(operation: _native.Handle[T]) -> list[T]:
    return operation.results()


def first(operation: _native.Handle[T]) -> T:
    return operation.results()[0]


class Dispatcher(Generic[T]):
    """A framework that records gradients overrides run() and run_ragged()."""

    def __init__(self, framework: Framework[T]) -> None:
        self.framework = framework
        self._binding = _native.Binding(framework)

    def submit(
        self, request: Request, tensors: Sequence[T], in_place: bool = False
    ) -> _native.Handle[T]:
        return self._binding.submit(request.process_set.communicator(), request, tensors, in_place)

    def run_in_place(self, request: Fields, tensors: Sequence[T]) -> list[T]:
        return self._binding.run(request[2].communicator(), request, tensors, True)

    def run(self, request: Request, tensors: Sequence[T]) -> list[T]:
        return self._binding.run(request.process_set.communicator(), request, tensors, False)

    def run_ragged(self, request: Request, tensors: Sequence[T]) -> tuple[list[T], list[list[int]]]:
        """The results, and for each the rows that an allgather or alltoall got from each rank."""
        operation = self.submit(request, tensors)
        return operation.results(), [operation.splits(index) for index in range(len(tensors))]

    def run_compressed(
        self, request: Request, tensors: Sequence[T], compression: Compressor
    ) -> list[T]:
        if compression is NoCompression:
            return self.run(request, tensors)
        packed = [compression.compress(tensor) for tensor in tensors]
        results = self.run(request, [tensor for tensor, _ in packed])
        return [
            compression.decompress(result, context)
            for result, (_, context) in zip(results, packed, strict=True)
        ]
