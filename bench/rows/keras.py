"""A Keras model's training step on two ranks, beside MultiWorkerMirroredStrategy."""

import json
from collections.abc import Iterator
from functools import partial
from statistics import median

from bench.figures import Figure, Race, Reading
from bench.measure import PYTHON_WORKER, TIME_LIMIT, Row, added, cluster_of, set_congestion_control
from tests.testbed import Machine
from tests.testbed.environments import python_in

PEERS = "strategy", "packed strategy"


def steps(where: str, hosts: str, interface: str, here: Machine, rounds: int) -> Iterator[Figure]:
    worker = python_in("tensorflow"), "-m", "bench.workers.keras_steps", 4 * rounds, interface
    with cluster_of(here, 2) as cluster:
        set_congestion_control(cluster.nodes, tuned=True)
        result = cluster.head.ringrun(f"-H {hosts}", *worker, env=PYTHON_WORKER, timeout=TIME_LIMIT)
    for model, seconds, sent in map(json.loads, result.check().by_rank()[0]):
        work = f"Added to a {1000 * median(seconds['alone']):.0f} ms step of {model}, {where}"
        peers = {name: added(seconds, name) for name in PEERS}
        yield Race(work, "Keras", "ms", added(seconds, "ringrun"), peers, 2)
        if interface != "lo":
            share = sent["ringrun"] / min(sent[name] for name in PEERS)
            yield Reading(f"Bytes sent in a Keras step of {model}, over the strategy's", share, "x")


ROWS: dict[str, Row] = {
    "one-host": partial(steps, "one host", "node1:2", "lo"),
    "two-hosts": partial(steps, "two hosts", "node1,node2", "eth0"),
}
