"""A training loop of its own, in the elastic job of elastic_keras.py."""

import horovod.tensorflow as hvd
import keras
import numpy as np
import pytest
import tensorflow as tf
from horovod.tensorflow.elastic import TensorFlowKerasState, TensorFlowState
from horovod.tensorflow.keras.elastic import KerasState


def check_modules():
    module = tf.Module()
    with pytest.raises(ValueError, match="no variables yet"):
        TensorFlowState([module])
    module.layers = dense, dropout = [
        keras.layers.Dense(1),
        keras.layers.Dropout(0.5, seed=hvd.rank()),
    ]
    dense.build([None, 2])
    for variable in dense.weights:
        variable.assign(tf.fill(variable.shape, 1.0 + hvd.rank()))
    if hvd.rank() == 0:  # The other is like a new worker, which has not yet made a tape.
        tape = hvd.DistributedGradientTape(tf.GradientTape())
        tape.register_local_source(dense.bias)
    TensorFlowState([module]).sync()
    kept = [dense.kernel[0, 0], dense.bias[0], dropout.variables[0][0]]
    assert [int(each) for each in kept] == [1, 1 + hvd.rank(), hvd.rank()]


def check():
    check_modules()
    assert TensorFlowKerasState is KerasState
    weights, counter = tf.Variable([1.0 + hvd.rank()] * 2), tf.Module()
    counter.count = count = tf.Variable(0)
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

    train(TensorFlowState([weights], counter=counter, step=0))
    assert (calls, count.numpy()) == ([0, 2, 4], 6)
    np.testing.assert_array_equal(weights, [0.5**6] * 2)

    @tf.function
    def gradient_by_rank():
        with tf.GradientTape() as tape:
            gathered = hvd.allgather(weights)
        return tape.gradient(gathered, weights)

    @tf.function
    def local_gradient():
        with hvd.DistributedGradientTape(tf.GradientTape()) as tape:
            total = tf.reduce_sum(weights)
        tape.register_local_source(weights)
        return tape.gradient(total, weights)

    assert local_gradient()[0] == 1 / 2
    gradient_by_rank()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ringrun.core.job.size", lambda: 4)
        patch.setattr(hvd.global_process_set, "ranks", [0, 1, 2, 3])
        assert local_gradient()[0] == 1 / 4
        with pytest.raises(tf.errors.FailedPreconditionError, match="traced for other ranks"):
            gradient_by_rank()
