"""Horovod's interface for PyTorch: `import ringrun.torch as hvd`. The manual is docs/pytorch.md."""

from ringrun.core.basics import *  # noqa: F403
from ringrun.core.dispatch import Handle as Handle
from ringrun.core.dispatch import poll as poll
from ringrun.core.dispatch import synchronize as synchronize
from ringrun.torch import elastic as elastic
from ringrun.torch.batch_norm import SyncBatchNorm as SyncBatchNorm
from ringrun.torch.collectives import sparse_allreduce_async as sparse_allreduce_async
from ringrun.torch.collectives import tensors as _tensors
from ringrun.torch.compression import Compression as Compression
from ringrun.torch.optimizer import DistributedOptimizer as DistributedOptimizer
from ringrun.torch.replicas import assert_in_sync as assert_in_sync
from ringrun.torch.replicas import broadcast_optimizer_state as broadcast_optimizer_state
from ringrun.torch.replicas import broadcast_parameters as broadcast_parameters
from ringrun.torch.schedulers import DistributedScheduler as DistributedScheduler
from ringrun.torch.schedulers import LearningRateSchedule as LearningRateSchedule
from ringrun.torch.schedulers import LearningRateWarmup as LearningRateWarmup

allreduce = _tensors.allreduce
allreduce_ = _tensors.allreduce_
allreduce_async = _tensors.allreduce_async
allreduce_async_ = _tensors.allreduce_async_
grouped_allreduce = _tensors.grouped_allreduce
grouped_allreduce_ = _tensors.grouped_allreduce_
grouped_allreduce_async = _tensors.grouped_allreduce_async
grouped_allreduce_async_ = _tensors.grouped_allreduce_async_
allgather = _tensors.allgather
allgather_async = _tensors.allgather_async
grouped_allgather = _tensors.grouped_allgather
grouped_allgather_async = _tensors.grouped_allgather_async
broadcast = _tensors.broadcast
broadcast_ = _tensors.broadcast_
broadcast_async = _tensors.broadcast_async
broadcast_async_ = _tensors.broadcast_async_
grouped_broadcast_ = _tensors.grouped_broadcast_
reducescatter = _tensors.reducescatter
reducescatter_async = _tensors.reducescatter_async
grouped_reducescatter = _tensors.grouped_reducescatter
grouped_reducescatter_async = _tensors.grouped_reducescatter_async
alltoall = _tensors.alltoall
alltoall_async = _tensors.alltoall_async
