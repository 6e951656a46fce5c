"""Horovod's interface for TensorFlow 2: `import ringrun.tensorflow as hvd`.

The manual is docs/tensorflow.md.
"""

from importlib import import_module as _import_module

from keras.config import backend as _keras_backend

from ringrun.core.basics import *  # noqa: F403
from ringrun.tensorflow import collectives as _collectives
from ringrun.tensorflow import elastic as elastic
from ringrun.tensorflow import objects as _objects
from ringrun.tensorflow.batch_norm import SyncBatchNormalization as SyncBatchNormalization
from ringrun.tensorflow.collectives import allgather as allgather
from ringrun.tensorflow.collectives import allreduce as allreduce
from ringrun.tensorflow.collectives import alltoall as alltoall
from ringrun.tensorflow.collectives import broadcast as broadcast
from ringrun.tensorflow.collectives import broadcast_ as broadcast_
from ringrun.tensorflow.collectives import broadcast_variables as broadcast_variables
from ringrun.tensorflow.collectives import grouped_allgather as grouped_allgather
from ringrun.tensorflow.collectives import grouped_allreduce as grouped_allreduce
from ringrun.tensorflow.collectives import grouped_reducescatter as grouped_reducescatter
from ringrun.tensorflow.collectives import reducescatter as reducescatter
from ringrun.tensorflow.framework import Compression as Compression
from ringrun.tensorflow.objects import broadcast_global_variables as broadcast_global_variables
from ringrun.tensorflow.objects import broadcast_object_fn as broadcast_object_fn
from ringrun.tensorflow.queries import PROCESS_SET_ERROR_INIT as PROCESS_SET_ERROR_INIT
from ringrun.tensorflow.queries import (
    PROCESS_SET_ERROR_UNKNOWN_SET as PROCESS_SET_ERROR_UNKNOWN_SET,
)
from ringrun.tensorflow.queries import is_homogeneous as is_homogeneous
from ringrun.tensorflow.queries import local_rank_op as local_rank_op
from ringrun.tensorflow.queries import local_size_op as local_size_op
from ringrun.tensorflow.queries import process_set_included_op as process_set_included_op
from ringrun.tensorflow.queries import rank_op as rank_op
from ringrun.tensorflow.queries import size_op as size_op
from ringrun.tensorflow.training import DistributedGradientTape as DistributedGradientTape
from ringrun.tensorflow.training import DistributedOptimizer as DistributedOptimizer
from ringrun.tensorflow.training import (
    PartialDistributedGradientTape as PartialDistributedGradientTape,
)

# Horovod gives these common names other signatures here.
join = _collectives.join  # type: ignore[assignment]
allgather_object = _objects.allgather_object  # type: ignore[assignment]
broadcast_object = _objects.broadcast_object  # type: ignore[assignment]

# A train_step with a distributed tape needs fit()'s callbacks to agree as well.
if _keras_backend() == "tensorflow":
    _import_module("ringrun.keras")
