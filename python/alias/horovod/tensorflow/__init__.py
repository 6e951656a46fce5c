import sys

import ringrun.tensorflow
from ringrun.tensorflow import *  # noqa: F403

# Horovod spreads these names over several modules, which scripts also import from.
for _module in ("compression", "functions", "mpi_ops", "sync_batch_norm"):
    globals()[_module] = sys.modules[f"{__name__}.{_module}"] = ringrun.tensorflow
