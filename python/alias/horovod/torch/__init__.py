import sys

import ringrun.torch
from ringrun.torch import *  # noqa: F403

# Horovod spreads these names over several modules, which scripts also import from.
for _module in ("compression", "functions", "mpi_ops", "optimizer", "sync_batch_norm"):
    globals()[_module] = sys.modules[f"{__name__}.{_module}"] = ringrun.torch
for _module in ("elastic", "elastic.sampler", "elastic.state"):
    sys.modules[f"{__name__}.{_module}"] = ringrun.torch.elastic
