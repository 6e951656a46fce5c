#!/usr/bin/env python3
"""Times a Keras model's training step on two ranks, beside MultiWorkerMirroredStrategy.

Needs root and `scripts/environment tensorflow`. All contenders live in the same two processes and
take turns. keras_worker.py has the models and the timing loop.
"""

import argparse
import sys
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.testbed import BUILD, ROOT, NamespaceCluster, Sandbox, namespaces_available
from tests.testbed.environments import python_in

# The hosts, and the interface that their traffic crosses.
LAYOUTS = {"one-host": ("node1:2", "lo"), "two-hosts": ("node1,node2", "eth0")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", choices=LAYOUTS)
    parser.add_argument("--pin", action="store_true", help="give each rank its own cores")
    options = parser.parse_args()
    if not namespaces_available():
        parser.error("making test hosts needs root")

    worker = python_in("tensorflow"), "-m", "bench.keras_worker", options.rounds
    variables = {"PYTHONPATH": f"{BUILD / 'python'}:{ROOT}"}
    with closing(Sandbox()) as sandbox, closing(NamespaceCluster(sandbox, 2)) as cluster:
        for layout in [options.only] if options.only else LAYOUTS:
            hosts, interface = LAYOUTS[layout]
            job = cluster.head.launch(
                f"-H {hosts}", *worker, interface, int(options.pin), env=variables
            )
            print(f"\n== {layout}", job.wait(600).check().answers[0], sep="\n", flush=True)


if __name__ == "__main__":
    main()
