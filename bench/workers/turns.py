"""Lets the contenders within one job take turns."""

from __future__ import annotations  # The real Horovod comes with Python 3.9.

from collections.abc import Callable

SECONDS_PER_TURN = 0.1

# Does the work once, and returns the seconds that it took.
Once = Callable[[], float]


def take_turns(
    contenders: dict[str, Once], rounds: int, maximum: Callable[[float], float]
) -> dict[str, list[float]]:
    """The slowest rank's mean seconds in each round. `maximum` is over all ranks."""

    def slowest_mean(once: Once, calls: int) -> float:
        once()
        return maximum(sum(once() for _ in range(calls)) / calls)

    calls = {}
    for name, once in contenders.items():
        slowest_mean(once, 2)
        calls[name] = max(2, min(2000, round(SECONDS_PER_TURN / slowest_mean(once, 1))))
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, once in contenders.items():
            times[name].append(slowest_mean(once, calls[name]))
    return times
