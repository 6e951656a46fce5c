"""What a seed stands for: a job, and the faults that it will meet."""

import random
from dataclasses import dataclass
from typing import Literal

Kind = Literal["plain", "restarts", "elastic", "discovery"]
Target = Literal["worker", "agent", "keeper", "ssh", "ssh master", "launcher", "link", "disk"]
# To kill a link is to cut it, and to kill the disk is to fill it. A pause is over before any
# timeout, and a freeze is not.
Action = Literal["kill", "freeze", "pause"]
Moment = Literal["login", "probe", "start", "training", "finish", "at once", "recovery"]

# With their weights.
_KINDS: dict[Kind, int] = {"plain": 2, "restarts": 3, "elastic": 3, "discovery": 2}
_BLOWS: dict[tuple[Target, Action], int] = {
    ("worker", "kill"): 8,
    ("worker", "freeze"): 6,
    ("worker", "pause"): 1,
    ("agent", "kill"): 4,
    ("agent", "freeze"): 4,
    ("agent", "pause"): 1,
    ("keeper", "kill"): 4,
    ("keeper", "freeze"): 2,
    ("ssh", "kill"): 4,
    ("ssh", "freeze"): 3,
    ("ssh master", "kill"): 2,
    ("ssh master", "freeze"): 2,
    ("launcher", "kill"): 3,
    ("launcher", "freeze"): 3,
    ("launcher", "pause"): 1,
    ("link", "kill"): 6,
    ("link", "pause"): 1,
    ("disk", "kill"): 3,
}
_FIRST_MOMENTS: dict[Moment, int] = {"login": 2, "probe": 2, "start": 3, "training": 8, "finish": 2}
_SECOND_MOMENTS: dict[Moment, int] = {"at once": 1, "recovery": 4}

# The most seconds from a moment to its fault.
_SPREAD: dict[Moment, float] = {
    "login": 0.3,
    "probe": 0.03,
    "start": 0.03,
    "training": 0.2,
    "finish": 0.08,
    "at once": 0.1,
    "recovery": 0.4,
}


@dataclass(frozen=True)
class Fault:
    target: Target
    action: Action
    host: str
    moment: Moment
    delay: float = 0
    pick: int = 0  # Which of the host's workers, counted from the newest.

    @property
    def is_harmless(self) -> bool:
        return self.action == "pause" or (self.target, self.action) == ("keeper", "freeze")

    @property
    def is_on_host(self) -> bool:
        """Whether it strikes a host's agent, or the way to it."""
        return self.target not in ("worker", "launcher", "disk")

    @property
    def costs_host(self) -> bool:
        return self.is_on_host and not self.is_harmless

    def is_a(self, target: Target, action: Action) -> bool:
        return (self.target, self.action) == (target, action)


@dataclass(frozen=True)
class Scenario:
    seed: int
    kind: Kind
    hosts: tuple[str, ...]  # "head" is the launcher's own.
    slots: int
    faults: tuple[Fault, ...]
    spares: tuple[str, ...] = ()
    min_np: int = 1
    shares_ssh: bool = False
    ends_stalls: bool = False
    leaves_daemons: bool = False

    @property
    def size(self) -> int:
        return len(self.hosts) * self.slots

    @property
    def is_elastic(self) -> bool:
        return self.kind in ("elastic", "discovery")

    def size_without(self, lost_hosts: set[str]) -> int:
        return min(self.size, len({*self.hosts, *self.spares} - lost_hosts) * self.slots)


def _draw_fault(dice: random.Random, hosts: list[str], moments: dict[Moment, int]) -> Fault:
    ((target, action),) = dice.choices([*_BLOWS], [*_BLOWS.values()])
    (moment,) = dice.choices([*moments], [*moments.values()])
    if target in ("ssh", "ssh master", "link"):
        hosts = [host for host in hosts if host != "head"]
    # Most happens soon after a moment.
    delay = round(_SPREAD[moment] * dice.random() ** 3, 3)
    return Fault(target, action, dice.choice(hosts), moment, delay, dice.randrange(2))


def _may_follow(first: Fault, second: Fault) -> bool:
    if first.is_harmless or first.target in ("launcher", "disk") or first.moment == "finish":
        return False
    # A host cannot be lost twice, and one that is lost has no worker to strike.
    return not (first.is_on_host and second.host == first.host)


def draw(seed: int) -> Scenario:
    dice = random.Random(seed)
    (kind,) = dice.choices([*_KINDS], [*_KINDS.values()])
    nodes = dice.choice([1, 2, 2, 3])
    hosts = [f"node{number + 1}" for number in range(nodes)]
    if nodes < 3 and dice.random() < 0.3:
        hosts.insert(dice.randrange(nodes + 1), "head")
    slots = 2 if len(hosts) == 1 else dice.choice([1, 2])
    spare_count = 0 if kind == "plain" else dice.choice([0, 1, 1, 2])
    spares = [f"node{nodes + number + 1}" for number in range(spare_count)]

    faults = [_draw_fault(dice, hosts, _FIRST_MOMENTS)]
    called_up = spares[:1] if faults[0].costs_host else []
    second = _draw_fault(dice, hosts + called_up * 2, _SECOND_MOMENTS)
    if kind != "plain" and dice.random() < 0.7 and _may_follow(faults[0], second):
        faults.append(second)
    return Scenario(
        seed,
        kind,
        tuple(hosts),
        slots,
        tuple(faults),
        tuple(spares),
        min_np=dice.choice([1, slots, len(hosts) * slots]),
        shares_ssh=dice.random() < 0.3 or any(each.target == "ssh master" for each in faults),
        ends_stalls=dice.random() < 0.25 or any(each.is_a("worker", "freeze") for each in faults),
        leaves_daemons=dice.random() < 0.25,
    )
