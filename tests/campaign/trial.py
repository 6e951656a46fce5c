"""Runs one scenario on a cluster of its own, and notes what happens."""

import contextlib
import json
import re
import time
from collections.abc import Callable

from tests.testbed import NamespaceCluster, Sandbox, program, wait_until
from tests.testbed.ssh import QUICK_LOGIN

from .census import WORKER, Census, Resident
from .injection import LOG_DISK, Injector
from .outcome import Entry, Hit, Outcome, parse_journal
from .scenario import Fault, Scenario

# In seconds.
HEARTBEAT = 2
HANG = 40  # Twice as long as the timeouts of two faults can add up to.
CLEAN_UP = 10
WAIT_FOR_TARGET = 8
RUN_ON = 0.3  # From the last fault until the workers may end.


def flags_of(scenario: Scenario) -> str:
    hosts = ",".join(f"{name}:{scenario.slots}" for name in scenario.hosts + scenario.spares)
    sizes = f"--min-np {scenario.min_np} --max-np {scenario.size} --elastic-timeout 3"
    flags = [
        f"-np {scenario.size} --summary-json summary.json",
        f"--heartbeat-timeout {HEARTBEAT} --grace-period 0.5 --start-timeout 5",
        {
            "plain": f"-H {hosts}",
            "restarts": f"-H {hosts} --max-restarts 3",
            "elastic": f"-H {hosts} {sizes}",
            "discovery": f"--host-discovery-script 'cat hosts' {sizes}",
        }[scenario.kind],
    ]
    if not scenario.shares_ssh:
        flags.append("--disable-cache")
    if scenario.ends_stalls:
        flags.append("--stall-check-warning-time-seconds 2 --stall-check-shutdown-time-seconds 2")
    if any(fault.is_a("worker", "freeze") for fault in scenario.faults):
        flags.append("--idle-timeout 10")
    if any(fault.target == "disk" for fault in scenario.faults):
        flags.append(f"--output-filename {LOG_DISK}")
    return " ".join(flags)


class Trial:
    def __init__(self, scenario: Scenario, cluster: NamespaceCluster) -> None:
        self._scenario = scenario
        self._cluster = cluster
        self._head = cluster.head
        self._outcome = Outcome(scenario)
        self._census = Census(cluster)
        self._injector = Injector(cluster, self._census)
        self._journal_file = self._head.write("journal", "")
        self._said_before_hit = 0

        flags = flags_of(scenario)
        if LOG_DISK in flags:
            self._injector.mount_log_disk()
        self._list(scenario.hosts)
        mode = ["daemon"] if scenario.leaves_daemons else []
        self._job = self._head.launch(flags, program(WORKER), *mode)

    def run(self) -> Outcome:
        began = time.monotonic()
        for fault in self._scenario.faults:
            if not self._inject(fault):
                break
        # Workers behind a frozen agent train on, and would finish before their host is missed.
        self._wait(self._has_named_lost_hosts, WAIT_FOR_TARGET)
        self._wait(lambda: False, RUN_ON)
        self._let_end()
        self._wait(lambda: False, HANG)
        self._outcome.seconds = time.monotonic() - began
        self._collect()
        return self._outcome

    def _has_named_lost_hosts(self) -> bool:
        messages = self._job.so_far().messages
        named = re.findall(r"(?:lost|cannot use|cannot start on) (\w+):|(\w+) did not", messages)
        return self._outcome.lost_hosts <= set(map("".join, named))

    def _publish(self, name: str, text: str) -> None:
        self._head.write(f"{name}.new", text).rename(self._head.directory / name)

    def _list(self, hosts: tuple[str, ...]) -> None:
        self._publish("hosts", "".join(f"{name}:{self._scenario.slots}\n" for name in hosts))

    def _let_end(self) -> None:
        """An elastic job that never gets back to the size that it could have, never ends."""
        size = self._scenario.size_without(self._outcome.lost_hosts)
        # A frozen launcher loses whichever hosts were connected.
        was_frozen = any(hit.fault.is_a("launcher", "freeze") for hit in self._outcome.hits)
        self._publish("go", str(1 if was_frozen else size))

    def _journal(self) -> list[Entry]:
        return parse_journal(self._journal_file.read_text())

    def _wait(self, condition: Callable[[], object], limit: float) -> bool:
        """Returns whether the condition has come true while the job ran."""
        deadline = time.monotonic() + limit
        pause = 0.003
        while self._job.running and time.monotonic() < deadline:
            if condition():
                return True
            time.sleep(pause)
            pause = min(pause * 1.02, 0.05)
        return False

    def _has_come(self, fault: Fault) -> bool:
        if fault.moment == "probe":
            return self._injector.find(Fault("agent", "kill", fault.host, "probe")) is not None
        if fault.moment == "recovery":
            return len(self._job.so_far().messages) > self._said_before_hit
        events = {"start": "start ", "training": "commit ", "finish": "done "}
        return events.get(fault.moment, "") in self._journal_file.read_text()

    def _inject(self, fault: Fault) -> bool:
        if fault.moment == "finish":
            self._let_end()
        if not self._wait(lambda: self._has_come(fault), WAIT_FOR_TARGET):
            return False
        time.sleep(fault.delay)
        self._said_before_hit = len(self._job.so_far().messages)
        if not self._wait(lambda: self._strike(fault), WAIT_FOR_TARGET):
            return False
        self._list(self._scenario.hosts + self._scenario.spares)
        if fault.action == "pause":
            self._injector.end_pause()
        elif fault.is_a("launcher", "freeze"):
            time.sleep(HEARTBEAT * 1.5)
            self._await_clean_up(lambda process: process.is_of_program)
            self._injector.undo()
        return True

    def _strike(self, fault: Fault) -> bool:
        process = self._injector.find(fault)
        if not process:
            return False
        ranks = [word[5:] for word in process.words("environ") if word.startswith("RANK=")]
        if not self._injector.strike(fault, process):
            return False
        is_late = self._job.popen.poll() == 0
        has_moved = self._scenario.is_elastic and self._outcome.hits
        rank = int(ranks[0]) if ranks and not has_moved else None
        self._outcome.hits.append(Hit(fault, len(self._journal()), process.pid, rank, is_late))
        return True

    def _await_clean_up(self, must_go: Callable[[Resident], bool]) -> None:
        def left() -> list[Resident]:
            return list(filter(must_go, self._census.take()))

        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not left(), "", CLEAN_UP)
        self._outcome.leftovers += [f"{each.name} on {each.host}" for each in left()]

    def _must_go(self, process: Resident) -> bool:
        """A login that is cut off before the job has reached it knows none of its timeouts."""
        is_cut_off = any(
            hit.fault.host == process.host and hit.fault.target in ("link", "ssh master")
            for hit in self._outcome.hits
        )
        was_reached = any(entry.host == process.host for entry in self._outcome.journal)
        is_excused = is_cut_off and not was_reached and not process.is_of_program
        return not (process.is_ssh_master or is_excused)

    def _collect(self) -> None:
        outcome, result = self._outcome, self._job.so_far()
        outcome.status, outcome.messages = result.status, result.messages
        outcome.journal = self._journal()
        if result.status is None:
            return
        self._await_clean_up(self._must_go)
        outcome.journal = self._journal()
        for name, host in self._cluster.hosts.items():
            outcome.leftovers += [f"{each} on {name}" for each in host.path("/dev/shm").iterdir()]
        summary = self._head.directory / "summary.json"
        if summary.exists() and summary.stat().st_size:
            earlier = json.loads(summary.read_text())["earlier_generations"]
            outcome.causes = [one["root_cause"]["message"] for one in earlier if one["root_cause"]]
        if (disk := self._head.path(LOG_DISK)).exists():
            logged = sum(log.stat().st_size for log in disk.glob("**/stdout"))
            outcome.has_whole_logs = logged == len(result.stdout)


def run_trial(scenario: Scenario) -> Outcome:
    nodes = len({*scenario.hosts, *scenario.spares} - {"head"})
    with (
        contextlib.closing(Sandbox()) as sandbox,
        contextlib.closing(NamespaceCluster(sandbox, nodes)) as cluster,
    ):
        cluster.ssh.configure("*", QUICK_LOGIN)
        return Trial(scenario, cluster).run()
