"""Groups of ranks that run collectives among themselves."""

import operator
from collections.abc import Iterable
from typing import Any

from ringrun._native import Communicator

NOT_INITIALIZED = "ringrun has not been initialized; call init() first"


class ProcessSet:
    """Some ranks of the job. It works once it has been given to init() or add_process_set()."""

    def __init__(self, ranks_or_comm: Iterable[int]) -> None:
        if not isinstance(ranks_or_comm, Iterable):
            raise TypeError("a ProcessSet takes a list of ranks; ringrun has no MPI communicators")
        self.ranks = sorted(map(operator.index, ranks_or_comm))
        self.process_set_id: int | None = None
        self._comm: Communicator | None = None

    def size(self) -> int | None:
        """The number of members, or None if the set has not been added."""
        return None if self.process_set_id is None else len(self.ranks)

    def rank(self) -> int | None:
        """This rank's index among the members, or None if the set has not been added."""
        return None if self.process_set_id is None else self.communicator().rank()

    def included(self) -> bool:
        """Whether this rank is among the set's."""
        return global_process_set.rank() in self.ranks

    def excludes_this_rank(self) -> bool:
        """Whether the set has been added, and this rank is no member."""
        return self.process_set_id is not None and self._comm is None

    def has_peers(self) -> bool:
        """Whether this rank is one of several members. Raises if the set has not been added."""
        return not self.excludes_this_rank() and self.communicator().size() > 1

    def __repr__(self) -> str:
        return f"ProcessSet(process_set_id={self.process_set_id}, ranks={self.ranks})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets a model that holds a set be copied and saved."""
        return find, (None if self is global_process_set else self.ranks,)

    def communicator(self) -> Communicator:
        if self._comm is not None:
            return self._comm
        if global_process_set.process_set_id is None:
            raise ValueError(NOT_INITIALIZED)
        if self.process_set_id is None:
            raise ValueError(f"{self} is not in use; pass it to add_process_set() on every rank")
        raise ValueError(f"rank {global_process_set.rank()} is not a member of {self}")

    def attach(self, process_set_id: int, comm: Communicator | None) -> None:
        self.process_set_id, self._comm = process_set_id, comm

    def detach(self) -> None:
        comm, self._comm, self.process_set_id = self._comm, None, None
        if comm is not None:
            comm.close()


global_process_set = ProcessSet([])
added: list[ProcessSet] = []


def find(ranks: list[int] | None) -> ProcessSet:
    """The set that a saved list of ranks stands for. None is the whole job."""
    if ranks is None:
        return global_process_set
    return next((each for each in added if each.ranks == ranks), ProcessSet(ranks))
