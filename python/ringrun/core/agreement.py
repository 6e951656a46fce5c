"""Finds out whether all ranks hold the same thing, and says how they differ if they do not."""

import itertools
import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from ringrun.core.arrays import arrays
from ringrun.core.objects import allgather_object
from ringrun.core.process_sets import ProcessSet, global_process_set
from ringrun.core.request import Sum
from ringrun.exceptions import OutOfSyncError

Ballot = npt.NDArray[np.float32]
BALLOT_SIZE = 64
_MOST_GROUPS_SHOWN = 8


def ballot_for(data: bytes) -> Ballot:
    """A checksum's bits, followed by their opposites.

    If the ranks differ in a bit, the sum of their ballots is non-zero in both of its places. That
    survives averaging, scaling, half precision and the zeros of a rank that has joined, so a
    ballot can ride in any other allreduce.
    """
    bits = np.unpackbits(np.array([zlib.crc32(data)], np.uint32).view(np.uint8))
    return np.concatenate([bits, 1 - bits], dtype=np.float32)


def is_unanimous(ballots: npt.NDArray[Any]) -> bool:
    """Takes the sum or average of the ranks' ballots."""
    return int(np.count_nonzero(ballots)) <= BALLOT_SIZE // 2


def describe_ranks(ranks: Sequence[int]) -> str:
    """Such as "ranks 0-2, 5"."""
    spans = []
    for _, run in itertools.groupby(enumerate(ranks), lambda pair: pair[1] - pair[0]):
        low, *rest = (rank for _, rank in run)
        spans.append(f"{low}-{rest[-1]}" if rest else str(low))
    return f"rank{'s' if len(ranks) > 1 else ''} {', '.join(spans)}"


def describe_values(by_rank: Mapping[int, object]) -> str:
    """Such as "ranks 0-2: 0.1; rank 3: 0.01"."""
    holders: dict[str, list[int]] = {}
    for rank, value in by_rank.items():
        holders.setdefault(str(value), []).append(rank)
    groups = [f"{describe_ranks(ranks)}: {value}" for value, ranks in holders.items()]
    if len(groups) > _MOST_GROUPS_SHOWN:
        groups[_MOST_GROUPS_SHOWN:] = [f"and {len(groups) - _MOST_GROUPS_SHOWN} other values"]
    return "; ".join(groups)


def first_difference(
    items: Sequence[object], process_set: ProcessSet
) -> tuple[int, dict[int, Any]] | None:
    """The first index at which the ranks' lists differ, and what each has there, if anything."""
    lists = allgather_object(items, process_set=process_set)
    for index, row in enumerate(itertools.zip_longest(*lists)):
        if len(set(row)) > 1:
            return index, dict(zip(process_set.ranks, row, strict=True))
    return None


def require_same(items: Sequence[str], what: str, fix: str, process_set: ProcessSet) -> None:
    """Explains a ballot that was not unanimous."""
    if difference := first_difference(items, process_set):
        found = {rank: item or "nothing more" for rank, item in difference[1].items()}
        raise OutOfSyncError(f"the ranks have different {what} ({describe_values(found)}); {fix}")


def require_same_contents(
    named: Iterable[tuple[str, npt.NDArray[Any]]], process_set: ProcessSet = global_process_set
) -> None:
    """Raises OutOfSyncError, naming the first array whose bytes differ between ranks."""
    digests = [
        (name, f"checksum {zlib.crc32(np.ascontiguousarray(array).data):08x}")
        for name, array in named
    ]
    votes = arrays.allreduce(ballot_for(repr(digests).encode()), op=Sum, process_set=process_set)
    if is_unanimous(votes):
        return
    names = [repr(name) for name, _ in digests]
    require_same(names, "parameters", "build the same model on every rank", process_set)
    index, checksums = first_difference([digest for _, digest in digests], process_set) or (0, {})
    raise OutOfSyncError(
        f"parameter {names[index]} differs between the ranks ({describe_values(checksums)}); "
        "broadcast the parameters and the optimizer's state before training, and after join()"
    )


class RateCheck:
    """Stops an optimizer whose learning rates differ between the ranks."""

    def __init__(self, name: str, process_set: ProcessSet, helper: str) -> None:
        """`helper` names the framework's own means of keeping the rates equal."""
        self._name = name
        self._process_set = process_set
        self._helper = helper
        self._rates: list[float] = []
        self._ballot = ballot_for(b"")

    def ballot(self, rates: list[float]) -> Ballot:
        """For the caller to add to an allreduce of its own, and then to verify()."""
        if rates != self._rates:
            # In float32, since two hosts' maths libraries may differ in a double's last bit.
            self._rates, self._ballot = rates, ballot_for(np.array(rates, np.float32).tobytes())
        return self._ballot

    def run(self, rates: list[float]) -> None:
        """The whole check, with an exchange of its own."""
        self.verify(self._sum(self.ballot(rates), "learning_rates"))

    def verify(self, ballots: npt.NDArray[Any]) -> None:
        if is_unanimous(ballots):
            return
        # An allgather would fail beside a rank that has joined.
        ranks = self._process_set.ranks
        table = np.zeros((len(ranks), 1 + len(self._rates)))
        table[self._process_set.rank()] = [1, *self._rates]
        rows = self._sum(table, "learning_rates.values").tolist()
        found = {
            rank: ", ".join("none" if math.isnan(rate) else f"{rate:.9g}" for rate in rates)
            for rank, (is_present, *rates) in zip(ranks, rows, strict=True)
            if is_present
        }
        raise OutOfSyncError(
            f"the ranks have different learning rates ({describe_values(found)}), so their "
            "models would drift apart. No gradient has been applied. Set the rate on every rank, "
            f"from metrics that average_metrics() has averaged. {self._helper}. If the rates are "
            "meant to differ, pass check_learning_rates=False to DistributedOptimizer."
        )

    def _sum(self, array: npt.NDArray[Any], part: str) -> Any:
        name = f"{self._name}.{part}"
        return arrays.allreduce(array, name=name, op=Sum, process_set=self._process_set)
