"""Horovod's interface for Keras 3, on TensorFlow or PyTorch: `import ringrun.keras as hvd`.

The manual is docs/keras.md.
"""

from ringrun.core.basics import *  # noqa: F403
from ringrun.keras import callbacks as callbacks
from ringrun.keras import elastic as elastic
from ringrun.keras import fitting as _fitting
from ringrun.keras.backend import backend as _backend
from ringrun.keras.collectives import allgather as allgather
from ringrun.keras.collectives import allreduce as allreduce
from ringrun.keras.collectives import broadcast as broadcast
from ringrun.keras.collectives import broadcast_global_variables as broadcast_global_variables
from ringrun.keras.collectives import broadcast_variables as broadcast_variables
from ringrun.keras.collectives import reducescatter as reducescatter
from ringrun.keras.optimizer import DistributedOptimizer as DistributedOptimizer
from ringrun.keras.optimizer import PartialDistributedOptimizer as PartialDistributedOptimizer
from ringrun.keras.optimizer import load_model as load_model

Compression = _backend.Compression

_fitting.arrange_callbacks_from_now_on()
