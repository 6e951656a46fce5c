"""Collectives on NumPy and other DLPack arrays, and run() to start a job from Python.

The manual is docs/python.md. For a framework, import its layer instead, such as ringrun.torch.
"""

from ringrun import _native
from ringrun import elastic as elastic
from ringrun.core.arrays import Compression as Compression
from ringrun.core.arrays import arrays as _arrays
from ringrun.core.arrays import shared_zeros as shared_zeros
from ringrun.core.basics import *  # noqa: F403
from ringrun.core.dispatch import Handle as Handle
from ringrun.core.dispatch import poll as poll
from ringrun.core.dispatch import synchronize as synchronize
from ringrun.exceptions import JobError as JobError
from ringrun.runner import run as run

__version__ = _native.version()

allreduce = _arrays.allreduce
allreduce_ = _arrays.allreduce_
allreduce_async = _arrays.allreduce_async
allreduce_async_ = _arrays.allreduce_async_
grouped_allreduce = _arrays.grouped_allreduce
grouped_allreduce_ = _arrays.grouped_allreduce_
grouped_allreduce_async = _arrays.grouped_allreduce_async
grouped_allreduce_async_ = _arrays.grouped_allreduce_async_
allgather = _arrays.allgather
allgather_async = _arrays.allgather_async
grouped_allgather = _arrays.grouped_allgather
grouped_allgather_async = _arrays.grouped_allgather_async
broadcast = _arrays.broadcast
broadcast_ = _arrays.broadcast_
broadcast_async = _arrays.broadcast_async
broadcast_async_ = _arrays.broadcast_async_
grouped_broadcast_ = _arrays.grouped_broadcast_
reducescatter = _arrays.reducescatter
reducescatter_async = _arrays.reducescatter_async
grouped_reducescatter = _arrays.grouped_reducescatter
grouped_reducescatter_async = _arrays.grouped_reducescatter_async
alltoall = _arrays.alltoall
alltoall_async = _arrays.alltoall_async
