"""Holds an outcome against what docs/failures.md promises."""

import re
import signal
from collections.abc import Iterator

from .outcome import Hit, Outcome

TIMED_OUT, LOST = 124, 125
KILLED = 128 + signal.SIGKILL

_LOSSES = {
    ("agent", "kill"): "the agent was killed by SIGKILL",
    ("keeper", "kill"): "the agent's keeper was killed",
    ("ssh", "kill"): "ssh was killed by SIGKILL",
    ("ssh master", "kill"): "ssh exited with status 255",
    ("agent", "freeze"): "no heartbeat",
    ("ssh", "freeze"): "no heartbeat",
    ("ssh master", "freeze"): "no heartbeat",
    ("link", "kill"): "no heartbeat",
}


def judge(outcome: Outcome) -> list[str]:
    """Every promise that the job has broken."""
    charges = [*_wrong_results(outcome), *(f"left over: {each}" for each in outcome.leftovers)]
    if outcome.status is None:
        return [*charges, "hang: the job did not end"]
    if not any(hit.fault.is_a("launcher", "kill") for hit in outcome.hits):
        charges += _wrong_ending(outcome)
    return [*charges, *_false_accusations(outcome)]


def _wrong_ending(outcome: Outcome) -> Iterator[str]:
    if outcome.status == TIMED_OUT:
        yield from _needless_timeout(outcome)
    elif outcome.status == 0:
        yield from _false_success(outcome)
    else:
        if _must_succeed(outcome):
            yield f"no recovery: status {outcome.status}"
        last_line = outcome.messages.rpartition("\n")[2]
        if not any(
            re.search(words, last_line) and outcome.status in statuses
            for words, statuses in _explanations(outcome)
        ):
            yield f"false cause: status {outcome.status}, {last_line}"


def _wrong_results(outcome: Outcome) -> Iterator[str]:
    victims, assured = outcome.victims, 0
    for entry in outcome.journal:
        if entry.event == "wrong":
            yield f"wrong result: rank {entry.rank} at step {entry.step}"
        elif entry.event == "commit":
            # A victim may have been one step ahead of the others, but no more.
            assured = max(assured, entry.step - (entry.pid in victims))
        elif entry.event == "joined" and outcome.scenario.is_elastic and entry.step < assured:
            yield f"lost commit: went on from {entry.step}, after {assured}"


def _false_success(outcome: Outcome) -> Iterator[str]:
    saved = outcome.entries("saved")
    last = saved[-saved[-1].size :] if saved else []
    agree = len({(entry.size, entry.step) for entry in last}) == 1
    if not agree or sorted(entry.rank for entry in last) != list(range(last[0].size)):
        yield "false success: not every rank has finished"
    if not outcome.has_whole_logs:
        yield "false success: the logs are incomplete"


def _needless_timeout(outcome: Outcome) -> Iterator[str]:
    """Only --idle-timeout ends a job whose frozen worker nobody waits for."""
    sizes = re.findall(r"generation \d+ has (\d+) rank", outcome.messages)
    size = int(sizes[-1]) if sizes else outcome.scenario.size_without(outcome.lost_hosts)
    is_unawaited = size == 1 or outcome.entries("done")
    if not (is_unawaited and any(hit.fault.is_a("worker", "freeze") for hit in outcome.hits)):
        yield "hang: only --idle-timeout ended the job"
    elif "stopped by a signal" not in outcome.messages:
        yield "false cause: the hang report does not show the frozen worker"


def _must_succeed(outcome: Outcome) -> bool:
    scenario = outcome.scenario
    hits = [hit for hit in outcome.hits if not hit.fault.is_harmless]
    if not hits:
        return True
    if scenario.kind == "plain" or any(hit.fault.target in ("launcher", "disk") for hit in hits):
        return False
    size = scenario.size_without(outcome.lost_hosts)
    if not scenario.is_elastic:
        has_started = outcome.entries("start", before=hits[0])
        is_late = any(hit.fault.costs_host and outcome.entries("done", hit) for hit in hits)
        return size == scenario.size and bool(has_started) and not is_late
    # Nobody can rejoin a rank that has finished.
    is_late = bool(outcome.entries("done")) and scenario.faults[0].moment == "finish"
    if size < scenario.min_np or is_late:
        return False
    # Some rank of the latest generation has to survive, if there was one.
    members = outcome.pids("joined", before=hits[-1]) or outcome.pids("start")
    return not members or bool(members - outcome.victims)


def _explanation(outcome: Outcome, hit: Hit) -> tuple[str, set[int]]:
    """What a message that names this fault says, and the statuses that may go with it."""
    fault = hit.fault
    rank = r"(rank \d+|a new worker)" if hit.rank is None else f"rank {hit.rank}"
    worker = f"{rank} on {fault.host}"
    if fault.is_a("worker", "kill"):
        return f"{worker} was killed by SIGKILL", {KILLED}
    if fault.target == "worker":
        return f"{worker} (stalled the job|did not (rejoin|call ringrun_init))", {1}
    if fault.target == "launcher":
        return "the launcher was frozen", {LOST}
    if fault.target == "disk":
        return "No space left on device", {LOST}
    words = f"lost {fault.host}: {_LOSSES[fault.target, fault.action]}"
    if not any(entry.host == fault.host for entry in outcome.entries("start", before=hit)):
        # How a login breaks depends on how far it has come.
        words = (
            f"(lost|cannot start on|cannot use) {fault.host}:|{fault.host} did not (log in|answer)"
        )
    if fault.target != "link":
        return words, {LOST}
    stalled = f"on {fault.host} (stalled the job|did not rejoin)"
    return f"{words}|{fault.host} cannot reach|cannot reach {fault.host}|{stalled}", {LOST, 1}


def _explanations(outcome: Outcome) -> list[tuple[str, set[int]]]:
    return [_explanation(outcome, hit) for hit in outcome.hits if not hit.fault.is_harmless]


def _false_accusations(outcome: Outcome) -> Iterator[str]:
    for cause in outcome.causes:
        if not any(re.search(words, cause) for words, _ in _explanations(outcome)):
            yield f"false cause: {cause}"
    if not any(hit.fault.is_a("launcher", "freeze") for hit in outcome.hits):
        accused = re.findall(
            r"ringrun: (?:lost|cannot use|cannot start on) (\w+):", outcome.messages
        )
        for host in sorted(set(accused) - outcome.lost_hosts):
            yield f"false cause: {host} was sound, but was given up"
