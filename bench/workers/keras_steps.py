"""One rank of the Keras rows. Its arguments are the rounds and a network interface."""

import json
import os
import socket
import sys
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import ringrun.tensorflow as hvd

BATCH = 16
# Dense layers, their width, and the steps that are timed together.
MODELS = {"200 small tensors": (100, 32, 15), "4 large tensors": (4, 1024, 3)}
ALONE, RINGRUN, PEER, PACKED_PEER = "alone", "ringrun", "strategy", "packed strategy"


def make_strategy() -> Any:
    workers = hvd.allgather_object(
        f"{socket.gethostbyname(socket.gethostname())}:{7000 + hvd.rank()}"
    )
    task = {"type": "worker", "index": hvd.rank()}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": workers}, "task": task})
    return tf.distribute.MultiWorkerMirroredStrategy()


def sum_as_one_tensor(pairs: list[tuple[tf.Tensor, Any]]) -> list[tuple[tf.Tensor, Any]]:
    flat = tf.concat([tf.reshape(gradient, [-1]) for gradient, _ in pairs], 0)
    total = tf.distribute.get_replica_context().all_reduce("SUM", flat)
    parts = tf.split(total, [gradient.shape.num_elements() for gradient, _ in pairs])
    return [(tf.reshape(part, v.shape), v) for part, (_, v) in zip(parts, pairs, strict=True)]


class Contender:
    def __init__(self, name: str, strategy: Any, depth: int, width: int, counter: Path) -> None:
        is_peer = name in (PEER, PACKED_PEER)
        strategy = strategy if is_peer else tf.distribute.get_strategy()
        with strategy.scope():
            layers = [keras.layers.Dense(width, "tanh", use_bias=depth > 4) for _ in range(depth)]
            self.model = keras.Sequential([keras.Input([width]), *layers])
            weights = self.model.trainable_weights
            optimizer = keras.optimizers.SGD(0.01)
            optimizer.build(weights)
        generator = np.random.default_rng(0)
        self.model.set_weights([generator.normal(0, width**-0.5, each.shape) for each in weights])
        if name == RINGRUN:
            hvd.DistributedOptimizer(optimizer, op=hvd.Sum)
        if name == PACKED_PEER:
            optimizer._all_reduce_sum_gradients = sum_as_one_tensor

        def step(batch: tf.Tensor) -> None:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(self.model(batch) - batch))
            optimizer.apply(tape.gradient(loss, weights), weights)

        self._step = tf.function(lambda batch: strategy.run(step, (batch,)), autograph=False)
        values = np.random.default_rng(hvd.rank()).normal(size=(BATCH, width))
        self._batch = tf.constant(values, tf.float32)
        self._counter = counter
        self.bytes_per_step = 0.0

    def seconds_per_step(self, steps: int) -> float:
        hvd.barrier()
        sent, start = int(self._counter.read_text()), time.perf_counter()
        for _ in range(steps):
            self._step(self._batch)
        hvd.barrier()
        elapsed = time.perf_counter() - start
        self.bytes_per_step = (int(self._counter.read_text()) - sent) / steps
        return elapsed / steps


def main() -> None:
    rounds, counter = int(sys.argv[1]), Path(f"/sys/class/net/{sys.argv[2]}/statistics/tx_bytes")
    hvd.init()
    cores = sorted(os.sched_getaffinity(0))[hvd.rank() :: hvd.size()]
    os.sched_setaffinity(0, cores)  # The strategy gains more from this than ringrun does.
    tf.config.threading.set_intra_op_parallelism_threads(max(1, len(cores)))
    strategy = make_strategy()
    for title, (depth, width, steps) in MODELS.items():
        names = ALONE, RINGRUN, PEER, PACKED_PEER
        entered = {name: Contender(name, strategy, depth, width, counter) for name in names}
        # All take equally many steps, so that they must end with the same weights.
        _, *turns = (
            {name: each.seconds_per_step(steps) for name, each in entered.items()}
            for _ in range(1 + rounds)
        )
        ours = entered[RINGRUN].model.get_weights()
        for name in PEER, PACKED_PEER:
            for mine, theirs in zip(ours, entered[name].model.get_weights(), strict=True):
                np.testing.assert_allclose(mine, theirs, atol=1e-4)
        seconds = {name: [turn[name] for turn in turns] for name in names}
        print(json.dumps([title, seconds, {name: entered[name].bytes_per_step for name in names}]))


if __name__ == "__main__":
    main()
