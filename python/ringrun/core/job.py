"""This process's membership of the job and of its process sets."""

import atexit
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from ringrun._native import Communicator, offer_stacks, withdraw_stacks
from ringrun.core.process_sets import ProcessSet, added, global_process_set
from ringrun.exceptions import AbortedError, InternalError

_lock = threading.RLock()
_world = global_process_set.communicator
atexit.register(withdraw_stacks)

# Rises whenever ranks meet that may have missed what the others have agreed on.
era = 0

# Collectives that come first whenever this worker has rejoined.
greetings: list[Callable[[], None]] = []


def _begin_era() -> None:
    global era
    era += 1


def _enter(world: Communicator) -> None:
    global_process_set.ranks = list(range(world.size()))
    global_process_set.attach(0, world)
    _begin_era()


def init(comm: Any = None, process_sets: Sequence[ProcessSet] | str | None = None) -> None:
    """Joins the job; a program that was started alone is rank 0 of 1. A second call does nothing.

    `process_sets` are added at once. More can always be added later, so "dynamic" changes
    nothing. `comm`, a list of ranks or an mpi4py communicator, must stand for the whole job.
    """
    if isinstance(process_sets, str):
        if process_sets.lower() != "dynamic":
            raise ValueError(f"process_sets must be a list or 'dynamic', not {process_sets!r}")
        process_sets = None
    with _lock:
        if not is_initialized():
            offer_stacks(threading.main_thread().ident or 0)
            _enter(Communicator.join_job())
        _require_whole_job(comm)
        for process_set in process_sets or ():
            if process_set not in (global_process_set, *added):
                add_process_set(process_set)


def _require_whole_job(comm: Any) -> None:
    if hasattr(comm, "Get_size"):
        is_whole = (comm.Get_rank(), comm.Get_size()) == (rank(), size())
    else:
        is_whole = not comm or list(comm) == global_process_set.ranks
    if not is_whole:
        raise ValueError(
            f"comm is not the whole job of {size()} ranks; call init() without it, and pass "
            "process_set=add_process_set(ranks) to the collectives"
        )


def shutdown() -> None:
    """Leaves the job, without waiting for other ranks. All ranks may then call init() again.

    GPU results that are still unconfirmed are waited for, and raise InternalError if in doubt.
    """
    with _lock, ExitStack() as departures:
        for process_set in (global_process_set, *added):
            departures.callback(process_set.detach)
        added.clear()


@atexit.register
def _leave_at_exit() -> None:
    with suppress(InternalError):  # The other ranks or the launcher name the cause.
        shutdown()


def rejoin() -> bool:
    """Moves on to an elastic job's next set of ranks. False if this worker is not among them."""
    while _enter_next_generation():
        with suppress(AbortedError):
            for greet in greetings:
                greet()
            return True
    return False


def _enter_next_generation() -> bool:
    with _lock:
        while added:
            with suppress(InternalError):
                added.pop().detach()
        try:
            world = _world().rejoin()
        finally:
            global_process_set.detach()
        if world is not None:
            _enter(world)
        return world is not None


def is_initialized() -> bool:
    return global_process_set.process_set_id is not None


def is_elastic() -> bool:
    return is_initialized() and bool(_world().is_elastic())


def add_process_set(process_set: ProcessSet | Iterable[int]) -> ProcessSet:
    """Makes a set usable. Every rank of the job must call this, with the same ranks."""
    if not isinstance(process_set, ProcessSet):
        process_set = ProcessSet(process_set)
    for existing in (global_process_set, *added):
        if existing.ranks == process_set.ranks:
            raise ValueError(f"those ranks have been added already, as {existing}")
    taken = {each.process_set_id for each in added}
    free_id = next(number for number in itertools.count(1) if number not in taken)
    process_set.attach(free_id, _world().add_process_set(process_set.ranks))
    added.append(process_set)
    return process_set


def remove_process_set(process_set: ProcessSet) -> bool:
    """Frees a set, and says whether it was one that had been added. Every rank must call this."""
    if process_set not in added:
        return False
    added.remove(process_set)
    process_set.detach()
    return True


def rank() -> int:
    return _world().rank()


def size() -> int:
    return _world().size()


def local_rank() -> int:
    """This rank's index on its machine."""
    return _world().local_rank()


def local_size() -> int:
    return _world().local_size()


def cross_rank() -> int:
    """The index of this rank's machine among those that have its local rank."""
    return _world().cross_rank()


def cross_size() -> int:
    return _world().cross_size()


def barrier(process_set: ProcessSet = global_process_set) -> None:
    """Returns once every member has called it."""
    process_set.communicator().barrier()


def join(device: int = -1) -> int:
    """For a rank that has run out of data: adds zeros to the other ranks' allreduces until all
    have called this. Returns the last rank to do so. `device` is not needed."""
    last = _world().join()
    _begin_era()
    return last


def confirm_gpu_results(process_set: ProcessSet = global_process_set) -> None:
    """Waits for the members' GPUs, and raises if a failure has spoilt any result so far."""
    process_set.communicator().confirm_gpu_results()
