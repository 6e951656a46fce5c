"""A short fault campaign, the jobs that have failed before, and the tests of its judge."""

from dataclasses import replace

import pytest

from tests.campaign.judge import judge
from tests.campaign.outcome import Hit, Outcome, parse_journal
from tests.campaign.regressions import REGRESSIONS
from tests.campaign.report import indictment
from tests.campaign.running import run_all
from tests.campaign.scenario import Fault, Scenario, draw
from tests.testbed import namespaces_available

SEEDS = range(1, 25)


@pytest.mark.skipif(not namespaces_available(), reason="separate hosts need root")
def test_no_job_breaks_a_promise():
    records = list(run_all([*REGRESSIONS, *map(draw, SEEDS)], clusters=16))
    guilty = [indictment(record) for record in records if record["charges"]]
    assert not guilty, "\n".join(guilty)
    assert sum(bool(record["hits"]) for record in records) > len(records) * 0.7


def test_seeds_draw_every_fault_at_every_moment_and_always_the_same():
    scenarios = [draw(seed) for seed in range(3000)]
    assert scenarios == [draw(seed) for seed in range(3000)]
    faults = [fault for scenario in scenarios for fault in scenario.faults]
    assert len({(fault.target, fault.action, fault.moment) for fault in faults}) > 0.95 * 18 * 7


KILL = Fault("worker", "kill", "node2", "training")
KILLED = "rank 1 on node2 was killed by SIGKILL"
JOURNAL = """\
start 10 node1 0 0 0
start 11 node2 0 0 0
joined 10 node1 0 2 0
joined 11 node2 1 2 0
commit 10 node1 0 2 7
commit 11 node2 1 2 7
start 12 node2 0 0 0
joined 10 node1 0 2 7
joined 12 node2 1 2 7
commit 12 node2 1 2 8
saved 10 node1 0 2 8
saved 12 node2 1 2 8
"""
RECOVERED = Outcome(
    Scenario(0, "elastic", ("node1", "node2"), 1, (KILL,)),
    hits=[Hit(KILL, position=6, pid=11, rank=1)],
    status=0,
    messages=f"ringrun: {KILLED}",
    causes=[KILLED],
    journal=parse_journal(JOURNAL),
)
ENDED = replace(
    RECOVERED,
    scenario=replace(RECOVERED.scenario, kind="plain"),
    status=137,
    causes=[],
    journal=RECOVERED.journal[:6],
)


def rewritten(old, new):
    return replace(RECOVERED, journal=parse_journal(JOURNAL.replace(old, new)))


def struck(target, action, **changes):
    return replace(ENDED, hits=[Hit(Fault(target, action, "node2", "training"), 6, 11)], **changes)


def test_the_judge_passes_what_is_promised():
    assert judge(RECOVERED) == judge(ENDED) == []
    assert judge(struck("link", "kill", status=125, messages="lost node2: no heartbeat")) == []


@pytest.mark.parametrize(
    ("outcome", "charge"),
    [
        (replace(RECOVERED, status=None), "hang"),
        (struck("worker", "freeze", status=124, messages="stopped by a signal"), "hang"),
        (rewritten("commit 12", "wrong 12"), "wrong result"),
        (rewritten("joined 12 node2 1 2 7", "joined 12 node2 1 2 6"), "lost commit"),
        (rewritten("saved 12 node2 1 2 8\n", ""), "false success"),
        (rewritten("saved 12 node2 1 2 8", "saved 12 node2 1 2 9"), "false success"),
        (replace(ENDED, status=0), "false success"),
        (replace(RECOVERED, has_whole_logs=False), "false success"),
        (replace(RECOVERED, leftovers=["sleep on node2"]), "left over"),
        (struck("launcher", "kill", status=-9, leftovers=["sleep on node2"]), "left over"),
        (replace(ENDED, scenario=RECOVERED.scenario), "no recovery"),
        (replace(ENDED, scenario=replace(ENDED.scenario, kind="restarts")), "no recovery"),
        (struck("agent", "pause", status=125), "no recovery"),
        (replace(rewritten("saved", "done"), status=137), "no recovery"),
        (replace(ENDED, scenario=RECOVERED.scenario, journal=[]), "no recovery"),
        (struck("launcher", "kill", status=-9, messages="ringrun: lost node1: no"), "false cause"),
        (replace(ENDED, status=1), "false cause"),
        (replace(ENDED, messages=KILLED.replace("rank 1", "rank 0")), "false cause"),
        (replace(RECOVERED, causes=["rank 0 on node1 exited with status 1"]), "false cause"),
        (replace(RECOVERED, messages="ringrun: lost node1: no heartbeat"), "false cause"),
        (struck("keeper", "kill", status=125, messages="lost node2: ssh exited"), "false cause"),
    ],
)
def test_the_judge_fails_what_is_not(outcome, charge):
    assert judge(outcome)[0].startswith(charge)
