"""The loop behind elastic.run(): share the state, train, and rejoin when the ranks change."""

import functools
import sys
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from ringrun.core import job
from ringrun.core.arrays import arrays
from ringrun.core.process_sets import global_process_set
from ringrun.core.states import State
from ringrun.exceptions import (
    HostsUpdatedInterrupt,
    InternalError,
    MismatchError,
    OutOfSyncError,
)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
AnyState = TypeVar("AnyState", bound=State)

# What a worker has to offer before its first sync. Rank 0 may have loaded a checkpoint.
_FIRST_RANKS_STATE, _NOTHING = -1, -2


class Recovery:
    def __init__(self, original_error: Callable[[Exception], Exception]) -> None:
        """`original_error` finds ringrun's error in the one that a framework has made of it."""
        self._original_error = original_error

    def run(
        self, function: Callable[Concatenate[AnyState, Arguments], Result]
    ) -> Callable[Concatenate[AnyState, Arguments], Result]:
        """Wraps `function(state, ...)`, which is called again whenever the ranks have changed.

        After a failure, `state` is as at its latest commit(). A worker for which the job has no
        place any more exits with status 0.
        """

        @functools.wraps(function)
        def resilient(
            state: AnyState, /, *args: Arguments.args, **kwargs: Arguments.kwargs
        ) -> Result:
            own_offer = _FIRST_RANKS_STATE if job.rank() == 0 else _NOTHING
            state.save()
            has_rejoined = False
            while True:
                try:
                    if has_rejoined:
                        state.on_reset()
                    _synchronize(state, own_offer)
                    return function(state, *args, **kwargs)
                except Exception as error:
                    if not _prepare_for_reset(state, self._original_error(error)):
                        raise
                if not (has_rejoined := job.rejoin()):
                    sys.exit(0)

        return resilient


def _synchronize(state: State, own_offer: int) -> None:
    offer = own_offer if state.commit_number is None else state.commit_number
    try:
        # Unnamed, so that a rank that is somewhere else causes an error and not a wait.
        offers = arrays.allgather([offer])
    except MismatchError as error:
        raise MismatchError(
            f"{error}. A new worker runs the lines before elastic.run() alone, so move every "
            "collective, such as a first training step or a broadcast, into the wrapped function"
        ) from None
    state.root_rank = int(offers.argmax())
    latest = int(offers[state.root_rank])
    if latest == _NOTHING:
        raise OutOfSyncError("rank 0 was lost before it had shared its state; start the job again")
    # A subclass that is written for Horovod copies from rank 0, whatever that holds.
    author = next(kind for kind in type(state).__mro__ if "sync" in vars(kind))
    if state.root_rank != 0 and not vars(author).get("syncs_from_root_rank"):
        raise OutOfSyncError(
            f"rank 0 lacks the latest commit; let {author.__name__}.sync() copy from "
            "self.root_rank, and set syncs_from_root_rank = True in that class"
        )
    state.lacks_latest_commit = offer < latest
    state.sync()
    state.hold(max(latest, 0))


def _prepare_for_reset(state: State, error: Exception) -> bool:
    """Whether the job can go on after this error."""
    if not job.is_elastic():
        return False
    if isinstance(error, MismatchError | OutOfSyncError):
        global_process_set.communicator().abandon(f"{type(error).__name__}: {error}")
        return False
    if isinstance(error, InternalError):
        state.restore()
    return isinstance(error, InternalError | HostsUpdatedInterrupt)
