"""Horovod's interface for MXNet 1.9: `import ringrun.mxnet as hvd`. The manual is docs/mxnet.md."""

from ringrun.core.basics import *  # noqa: F403
from ringrun.mxnet.collectives import allgather as allgather
from ringrun.mxnet.collectives import allreduce as allreduce
from ringrun.mxnet.collectives import allreduce_ as allreduce_
from ringrun.mxnet.collectives import alltoall as alltoall
from ringrun.mxnet.collectives import broadcast as broadcast
from ringrun.mxnet.collectives import broadcast_ as broadcast_
from ringrun.mxnet.collectives import grouped_allgather as grouped_allgather
from ringrun.mxnet.collectives import grouped_allreduce as grouped_allreduce
from ringrun.mxnet.collectives import grouped_allreduce_ as grouped_allreduce_
from ringrun.mxnet.collectives import grouped_reducescatter as grouped_reducescatter
from ringrun.mxnet.collectives import reducescatter as reducescatter
from ringrun.mxnet.framework import Compression as Compression
from ringrun.mxnet.parameters import broadcast_parameters as broadcast_parameters
from ringrun.mxnet.training import DistributedOptimizer as DistributedOptimizer
from ringrun.mxnet.training import DistributedTrainer as DistributedTrainer
