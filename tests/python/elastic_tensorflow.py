"""A training loop of its own, in the elastic job of elastic_keras.py."""

import horovod.tensorflow as hvd
import numpy as np
import pytest
import tensorflow as tf
from horovod.tensorflow.elastic import TensorFlowKerasState, TensorFlowState
from horovod.tensorflow.keras.elastic import KerasState


def check():
    assert TensorFlowKerasState is KerasState
    weights, count = tf.Variable([1.0 + hvd.rank()] * 2), tf.Variable(0)
    failures = {2: "graph", 4: "eager"}
    calls = []

    def step():
        with hvd.DistributedGradientTape(tf.GradientTape()) as tape:
            loss = tf.reduce_sum(weights * weights)
        count.assign_add(1)  # Before the exchange, so that a failure leaves half a step.
        weights.assign_sub(0.25 * tape.gradient(loss, weights))

    traced = tf.function(step)

    @hvd.elastic.run
    def train(state):
        calls.append(state.step)
        while state.step < 6:
            failure = failures.pop(state.step, None)
            if failure:
                hvd.barrier()  # Both have committed.
            if failure and hvd.rank() == 1:
                raise hvd.HorovodInternalError
            (step if failure == "eager" else traced)()
            state.step += 1
            state.commit()

    train(TensorFlowState([weights], count=count, step=0))
    assert (calls, count.numpy()) == ([0, 2, 4], 6)
    np.testing.assert_array_equal(weights, [0.5**6] * 2)

    @tf.function
    def gradient_by_rank():
        with tf.GradientTape() as tape:
            gathered = hvd.allgather(weights)
        return tape.gradient(gathered, weights)

    gradient_by_rank()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ringrun.core.job.size", lambda: 3)
        with pytest.raises(tf.errors.FailedPreconditionError, match="traced for other ranks"):
            gradient_by_rank()
