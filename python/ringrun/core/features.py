"""Horovod's questions about how it was built, which scripts ask before they choose a path."""

from ringrun import _native


def cuda_built(verbose: bool = False) -> bool:
    return _native.cuda_built()


def _absent(verbose: bool = False) -> bool:
    return False


nccl_built = cuda_built
mpi_built = mpi_enabled = mpi_threads_supported = _absent
gloo_built = gloo_enabled = ddl_built = ccl_built = rocm_built = _absent
