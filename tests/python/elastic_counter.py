"""Counts steps in an elastic job. Its argument is code that runs before each step's commit."""

import os
import sys
import time
from pathlib import Path

import ringrun as rr


def once(name):
    """True for the first caller in the whole job."""
    try:
        Path(name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


@rr.elastic.run
def count(state):
    print(f"pid {os.getpid()} is {rr.rank()} of {rr.size()} at {len(state.sizes)}")
    # Goes on until the test has seen enough.
    while not rr.allreduce(Path("stop").exists(), op=rr.Max):
        state.sizes.append(int(rr.allreduce(1, op=rr.Sum)))
        exec(sys.argv[1], globals(), {"state": state, "step": len(state.sizes)})
        state.commit()
        time.sleep(0.01)


rr.init()
state = rr.elastic.ObjectState(sizes=[], origin=os.getpid())
state.register_reset_callbacks([lambda: print("reset")])
count(state)
assert rr.allgather_object((state.sizes, state.origin)) == [(state.sizes, state.origin)] * rr.size()
print(f"origin {state.origin} sizes {state.sizes}")
