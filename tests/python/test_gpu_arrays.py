"""Arrays in GPU memory, from a minimal DLPack library over the CUDA driver or its stand-in."""

import ctypes
import sys

import numpy as np
import pytest

import ringrun as rr

CUDA = 2
driver = ctypes.CDLL("libcuda.so.1")
capsule_pointer = ctypes.pythonapi.PyCapsule_GetPointer
capsule_pointer.restype, capsule_pointer.argtypes = (
    ctypes.c_void_p,
    [ctypes.py_object, ctypes.c_char_p],
)


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


class empty:
    def __init__(self, shape, dtype, device):
        self.shape, self.dtype, self.device = shape, np.dtype(dtype), device
        self.size = ctypes.c_size_t(int(np.prod(shape)) * self.dtype.itemsize)
        self.address, context = ctypes.c_uint64(), ctypes.c_void_p()
        call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        call("cuCtxPushCurrent_v2", context)
        call("cuMemAlloc_v2", ctypes.byref(self.address), ctypes.c_size_t(self.size.value or 1))

    def __array_namespace__(self):
        return sys.modules[__name__]

    def __dlpack_device__(self):
        return CUDA, self.device

    def __dlpack__(self, stream):
        # NumPy describes the memory without touching it, and only the device is then corrected.
        memory = (ctypes.c_byte * self.size.value).from_address(self.address.value)
        capsule = np.frombuffer(memory, self.dtype).reshape(self.shape).__dlpack__()
        device = (ctypes.c_int32 * 2).from_address(capsule_pointer(capsule, b"dltensor") + 8)
        device[:] = self.__dlpack_device__()
        return capsule

    def copy(self, target, source):
        if self.size.value:
            call("cuMemcpyAsync", target, source, self.size, None)
        call("cuStreamSynchronize", None)

    def tolist(self):
        values = np.empty(self.shape, self.dtype)
        self.copy(ctypes.c_uint64(values.ctypes.data), self.address)
        return values.tolist()


@pytest.fixture
def on_gpu(rank):
    count = ctypes.c_int()
    call("cuInit", 0)
    call("cuDeviceGetCount", ctypes.byref(count))

    def upload(values):
        values = np.array(values, np.float32)
        array = empty(values.shape, values.dtype, rank % count.value)
        array.copy(array.address, ctypes.c_uint64(values.ctypes.data))
        return array

    yield upload
    rr.confirm_gpu_results()


def test_outputs_that_are_known_beforehand(on_gpu, rank, size):
    mine = on_gpu([[rank, 1]])
    assert rr.allreduce(mine, op=rr.Sum).tolist() == [[sum(range(size)), size]]
    assert rr.broadcast(mine, 1).tolist() == [[1, 1]]
    assert rr.synchronize(rr.allreduce_async_(mine, op=rr.Max)) is mine
    assert mine.tolist() == [[size - 1, 1]]


def test_outputs_that_the_library_asks_for(on_gpu, rank, size):
    handle = rr.allgather_async(on_gpu([rank] * rank))
    while not rr.poll(handle):  # So the library's own thread allocates, and needs the GIL.
        pass
    assert rr.synchronize(handle).tolist() == [r for r in range(size) for _ in range(r)]
    assert rr.reducescatter(on_gpu([2]), op=rr.Sum).tolist() == ([] if rank else [2 * size])
    output, received = rr.alltoall(on_gpu([rank]), [1] + [0] * (size - 1))
    assert output.tolist() == ([] if rank else list(range(size)))
    assert received.tolist() == [rank == 0] * size


def test_gpu_and_host_memory_do_not_mix(on_gpu, rank):
    with pytest.raises(ValueError, match="two groups"):
        rr.grouped_allreduce([on_gpu([1]), [1.0]])
    with pytest.raises(rr.MismatchError):
        rr.allreduce(on_gpu([1]) if rank else np.float32([1]))
