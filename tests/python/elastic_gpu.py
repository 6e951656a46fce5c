"""Sums on GPUs in an elastic job, whose rank 0 dies at step 3 and again at step 6."""

import ctypes
import os
import signal
from pathlib import Path

import numpy as np
from test_gpu_arrays import call, empty

import ringrun as rr


@rr.elastic.run
def train(state):
    while state.step < 9:
        death = Path(f"death.{state.step}")
        if rr.rank() == 0 and state.step in (3, 6) and not death.exists():
            death.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        own = np.full(4, state.step + rr.rank(), np.float32)
        array.copy(array.address, ctypes.c_uint64(own.ctypes.data))
        total = rr.allreduce(array, op=rr.Sum)
        rr.confirm_gpu_results()
        state.sums.append(total.tolist()[0])
        state.step += 1
        state.commit()


rr.init()
call("cuInit", 0)
array = empty((4,), np.float32, rr.local_rank())
state = rr.elastic.ObjectState(step=0, sums=[])
train(state)
print("worker", os.environ["RINGRUN_WORKER"], *map(int, state.sums))
