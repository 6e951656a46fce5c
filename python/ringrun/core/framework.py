"""All that the collectives need to know of an array library."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from ringrun._native import Exported

T = TypeVar("T")


class Device(Protocol[T]):
    """A GPU, and the stream that was current when an operation was submitted."""

    stream: int

    def empty(self, like: T, shape: tuple[int, ...], /) -> T:
        """A tensor that is safe to write on that stream. Any thread may call this."""

    def resume(self) -> None:
        """Makes the stream that is current now wait for that one."""


class Framework(Protocol[T]):
    @property
    def plain_type(self) -> type | None:
        """A type whose contiguous instances need neither contiguous() nor lend()."""

    def contiguous(self, tensor: T, /) -> T:
        """The tensor itself if its elements lie in row order, or else a copy."""

    def lend(self, tensor: T, /) -> object:
        """Its memory, as a DLPack capsule or as an object with DLPack or the buffer protocol."""

    def adopt(self, memory: "Exported", like: T, /) -> T:
        """A tensor on host memory that the library has filled."""

    def assign(self, target: T, source: T, /) -> None:
        """Copies the elements."""

    def device(self, tensor: T, /) -> Device[T]:
        """Called only for a tensor in GPU memory."""

    def integers(self, values: Sequence[int], /) -> Any:
        """An int32 vector in host memory."""


class Compressor(Protocol):
    """Shrinks a tensor for a reduction, and restores the result."""

    def compress(self, tensor: Any, /) -> tuple[Any, Any]: ...
    def decompress(self, tensor: Any, context: Any, /) -> Any: ...


class NoCompression:
    @staticmethod
    def compress(tensor: T) -> tuple[T, None]:
        return tensor, None

    @staticmethod
    def decompress(tensor: T, context: None) -> T:
        return tensor


class Rounding:
    """Sends floating-point tensors in a shorter type. `convert` leaves other tensors alone."""

    def __init__(self, dtype: Any, convert: Callable[[Any, Any], Any]) -> None:
        self._dtype = dtype
        self._convert = convert

    def compress(self, tensor: Any) -> tuple[Any, Any]:
        return self._convert(tensor, self._dtype), tensor.dtype

    def decompress(self, tensor: Any, dtype: Any) -> Any:
        return self._convert(tensor, dtype)
