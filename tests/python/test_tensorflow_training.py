"""Tapes and batch normalization in TensorFlow, beside one process with the combined batch."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import ringrun.tensorflow as hvd
from ringrun.tensorflow.framework import eager


@pytest.fixture(params=["eager", "graph"])
def wrap(request):
    return (lambda function: function) if request.param == "eager" else tf.function


@pytest.mark.parametrize("sparse_as_dense", [False, True])
def test_a_tapes_gradients(wrap, sparse_as_dense, rank, size, monkeypatch):
    shapes = {"small": [3], "scalar": [], "large": [200, 200], "table": [size, 2], "unused": [2]}
    sources = {name: tf.Variable(tf.ones(shape)) for name, shape in shapes.items()}
    sources["double"] = tf.Variable([1.0], dtype=tf.float64)
    calls, run = [], eager.run
    monkeypatch.setattr(eager, "run", lambda *arguments: calls.append(1) or run(*arguments))

    def gradients():
        plain = tf.GradientTape()
        with hvd.DistributedGradientTape(plain, sparse_as_dense=sparse_as_dense) as tape:
            used = [sources[name] for name in ("small", "scalar", "large", "double")]
            used.append(tf.gather(sources["table"], [rank]))
            loss = sum(tf.cast(tf.reduce_sum(each), tf.float32) for each in used) * (rank + 1)
        return tape.gradient(loss, sources)

    found = wrap(gradients)()
    assert len(calls) == 1
    assert found.pop("unused") is None
    table = found.pop("table")
    assert isinstance(table, tf.IndexedSlices) != sparse_as_dense
    assert_allclose(tf.convert_to_tensor(table)[:, 0], np.arange(1, size + 1) / size, 1e-6)
    for name, gradient in found.items():
        assert (gradient.shape, gradient.dtype) == (sources[name].shape, sources[name].dtype)
        assert_allclose(gradient, (size + 1) / 2, 1e-6)


def test_packing_keeps_each_gradient_in_its_place(rank, size):
    generator = np.random.default_rng(0)
    shapes = [[], [3], [2, 3]] * 17 + [[3, 2], [0], [7], [150, 150]]
    values = [generator.normal(size=shapes[at]) for at in generator.permutation(len(shapes))]
    variables = [tf.Variable(value) for value in values]

    @tf.function
    def gradients():
        with hvd.DistributedGradientTape(tf.GradientTape()) as tape:
            losses = [each * each * (rank + 1) for each in variables]
        return tape.gradient(losses, variables)

    for gradient, value in zip(gradients(), values, strict=True):
        assert_allclose(gradient, value * (size + 1), strict=True)


def test_adasum_weighs_each_tensor_by_itself(wrap, rank):
    variables = [tf.Variable([1.0]), tf.Variable([1.0])]

    def gradients():
        with hvd.DistributedGradientTape(tf.GradientTape(), op=hvd.Adasum) as tape:
            loss = variables[0] + variables[1] * (-1) ** rank
        return tape.gradient(loss, variables)

    assert_allclose(wrap(gradients)()[0], [1])


def test_fit_with_a_tape_stops_on_all_ranks_together(rank):
    class Taped(keras.Sequential):
        def train_step(self, data):
            with hvd.DistributedGradientTape(tf.GradientTape()) as tape:
                loss = self(data)
            self.optimizer.apply(tape.gradient(loss, self.weights), self.weights)
            steps = tf.cast(self.optimizer.iterations, tf.float32)
            return {"score": steps * (1 if rank else -0.5)}

    model = Taped([keras.Input([1]), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD())
    stop = keras.callbacks.EarlyStopping("score", mode="min")
    assert model.fit(np.ones((1, 1)), epochs=4, callbacks=[stop], verbose=0).epoch == [0, 1]


def test_keras_has_a_second_name():
    from ringrun.keras import callbacks
    from ringrun.tensorflow.keras.callbacks import MetricAverageCallback

    assert MetricAverageCallback is callbacks.MetricAverageCallback


def test_batch_norm_keeps_its_process_set_in_a_copy():
    first = hvd.add_process_set([0])
    layer = hvd.SyncBatchNormalization(process_set=first)
    assert keras.layers.deserialize(keras.layers.serialize(layer)).process_set is first
    hvd.remove_process_set(first)


def test_a_gradient_on_some_ranks_only(rank, size):
    variables = [tf.Variable(1.0), tf.Variable(1.0)]

    def gradients(**options):
        with tf.GradientTape() as tape:
            loss = variables[rank > 0] * 2
        return hvd.DistributedGradientTape(tape, op=hvd.Sum).gradient(loss, variables, **options)

    assert gradients() == [2, 2 * (size - 1)]
    with pytest.raises(tf.errors.FailedPreconditionError, match="unconnected_gradients='zero'"):
        tf.function(gradients)()
    assert tf.function(gradients)(unconnected_gradients="zero") == [2, 2 * (size - 1)]


def test_local_layers_compression_and_predivision(wrap, rank, size):
    layer = keras.layers.Dense(1, use_bias=False)
    layer.build([None, 1])
    own, shared = tf.Variable(1.0), tf.Variable(1.0)

    def gradients():
        with tf.GradientTape() as plain:
            loss = (layer(tf.ones([1, 1])) + own + shared) * (rank + 1) * 60000
        tape = hvd.PartialDistributedGradientTape(
            plain, local_layers=layer, gradient_predivide_factor=4
        )
        tape.register_local_source(own)
        with tf.GradientTape() as short:
            third = shared / 3
        short = hvd.DistributedGradientTape(short, compression=hvd.Compression.fp16)
        return *tape.gradient(loss, [layer.kernel, own, shared]), short.gradient(third, shared)

    kernel, of_own, of_shared, rounded = wrap(gradients)()
    assert_allclose([kernel[0, 0], of_own], (rank + 1) * 60000 / size, 1e-6)
    assert_allclose(of_shared, (size + 1) * 30000, 1e-6)
    assert 1e-5 < abs(rounded - 1 / 3) < 1e-3


def test_uneven_steps_with_join(wrap, rank, size):
    variable = tf.Variable(0.0)
    optimizer = hvd.DistributedOptimizer(keras.optimizers.SGD(1.0), op=hvd.Sum)
    step = wrap(lambda: optimizer.apply_gradients([(tf.constant(1.0), variable)]))
    for _ in range(rank + 1):
        step()
    hvd.broadcast_variables([variable], int(hvd.join()))
    assert variable == -sum(range(size + 1))


def test_a_rank_in_another_step_gets_the_fix(wrap, rank):
    optimizer, variable = hvd.DistributedOptimizer(keras.optimizers.SGD()), tf.Variable(0.0)
    if rank == 0:
        with pytest.raises(tf.errors.FailedPreconditionError):
            hvd.allreduce(1)
    else:
        with pytest.raises(tf.errors.FailedPreconditionError, match="same number of batches"):
            wrap(lambda: optimizer.apply([tf.constant(1.0)], [variable]))()
    assert variable == 0


def test_different_rates_stop_a_sparse_step(wrap, rank):
    optimizer, table = (
        hvd.DistributedOptimizer(keras.optimizers.SGD(rank + 1.0)),
        tf.Variable([0.0]),
    )
    rows = tf.IndexedSlices(tf.ones(1), tf.range(1), tf.constant([1]))
    with pytest.raises(tf.errors.FailedPreconditionError, match="different learning rates"):
        wrap(lambda: optimizer.apply([rows], [table]))()
    assert table == 0


def test_a_rank_that_has_left_gets_the_fix(wrap, rank):
    optimizer, variable = hvd.DistributedOptimizer(keras.optimizers.SGD()), tf.Variable(0.0)
    hvd.barrier()
    if rank > 0:
        with pytest.raises(tf.errors.UnknownError, match="same number of batches"):
            wrap(lambda: optimizer.apply([tf.constant(1.0)], [variable]))()
    hvd.shutdown()


@pytest.mark.parametrize("masked", [False, True])
def test_batch_norm_with_uneven_batches(wrap, masked, rank, size):
    generator = np.random.default_rng(0)
    batch, weights = generator.normal(5, 2, (2, 3 * (size - 1), 4, 2)).astype(np.float32)
    mask = generator.random(batch.shape[:2]) < 0.7
    mine = slice(3 * rank, 3 * rank + 3)  # The last rank has nothing.

    def outcome(layer, rows):
        x = tf.constant(batch[rows])
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x, training=True, mask=tf.constant(mask[rows]) if masked else None)
            loss = y * weights[rows]
        return y, *tape.gradient(loss, [x, layer.gamma])

    plain, synced = keras.layers.BatchNormalization(), hvd.SyncBatchNormalization()
    y, of_x, of_gamma = outcome(plain, slice(None))
    found = wrap(lambda: outcome(synced, mine))()
    assert_allclose(found[0], y[mine], atol=1e-5)
    assert_allclose(found[1], of_x[mine], atol=1e-4)
    assert_allclose(hvd.allreduce(found[2], op=hvd.Sum), of_gamma, atol=1e-4)
    assert_allclose(synced.get_weights(), plain.get_weights(), atol=1e-6)
    assert type(keras.layers.deserialize(keras.layers.serialize(synced))) is type(synced)
