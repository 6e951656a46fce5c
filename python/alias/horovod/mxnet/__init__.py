import sys

import ringrun.mxnet
from ringrun.mxnet import *  # noqa: F403

# Horovod spreads these names over several modules, which scripts also import from.
for _module in ("compression", "functions", "mpi_ops"):
    globals()[_module] = sys.modules[f"{__name__}.{_module}"] = ringrun.mxnet
