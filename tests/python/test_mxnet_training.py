"""ringrun.mxnet."""

import mxnet as mx
import numpy as np
import pytest
from mxnet import gluon, nd
from numpy.testing import assert_allclose, assert_array_equal

import ringrun.mxnet as hvd


def test_collectives(rank, size):
    x = nd.full((size, 2), rank)
    total, rows = sum(range(size)), list(range(size))
    received, splits = hvd.alltoall(x, nd.ones(size, dtype="int32"))
    for found, expected in (
        (hvd.allreduce(x, prescale_factor=2), [size - 1] * size),
        (hvd.grouped_allreduce([x, x.astype("float16")], average=False)[1], [total] * size),
        (hvd.allgather(x[: rank + 1]), np.repeat(rows, np.add(rows, 1))),
        (hvd.broadcast(x, 1), [1] * size),
        (hvd.reducescatter(x, op=hvd.Sum), [total]),
        (hvd.alltoall(x), rows),
        (received, rows),
        (x, [rank] * size),
    ):
        assert_array_equal(found.asnumpy()[:, 0], expected)
    assert_array_equal(splits.asnumpy(), [1] * size)
    assert isinstance(hvd.allreduce(mx.np.ones(2)), mx.np.ndarray)
    with pytest.raises(hvd.HorovodInternalError, match="disagree"):
        hvd.allreduce(nd.ones(rank + 1))


def test_pending_reads_and_writes_come_first(rank, size):
    slow = nd.ones((600, 600))
    for _ in range(3):
        x = nd.dot(slow, slow) + rank
        read_before = nd.dot(slow, slow) * 0 + x
        assert hvd.allreduce_(x, op=hvd.Max) is x
        assert np.all(x.asnumpy() == 600 + size - 1)
        assert np.all(read_before.asnumpy() == 600 + rank)


def test_sparse_and_blocked_layouts(rank, size):
    sparse = nd.one_hot(nd.array([rank]), size).T.tostype("row_sparse")
    assert_array_equal(hvd.allreduce_(sparse, average=False).asnumpy(), np.ones((size, 1)))
    layer = gluon.nn.Conv2D(16, 3)
    layer.initialize()
    output = layer(nd.random.normal(shape=(2, 16, 8, 8)) + rank)
    for array in output, layer.weight.data():
        expected = hvd.broadcast_object(array.asnumpy(), 1)
        assert_array_equal(hvd.broadcast_(array, 1).asnumpy(), expected)


def make_model(seed, is_deferred=False):
    mx.random.seed(seed)
    model = gluon.nn.HybridSequential(prefix="model_")
    with model.name_scope():
        model.add(gluon.nn.Dense(3, "tanh"), gluon.nn.Dense(1))
    model.initialize(mx.init.Normal(1))
    if not is_deferred:
        model(nd.ones((1, 2))).wait_to_read()
    return model


def flat(model):
    return np.concatenate([p.data().asnumpy().ravel() for p in model.collect_params().values()])


@pytest.mark.parametrize("deferred", ["none", "all", "all but the root"])
def test_broadcast_parameters(deferred, rank):
    expected = flat(make_model(1))
    model = make_model(rank, deferred == "all" or (deferred != "none" and rank != 1))
    hvd.broadcast_parameters(model.collect_params(), 1)
    model.hybridize()
    model(nd.ones((1, 2)))
    assert_array_equal(flat(model), expected)


def test_a_root_without_values_is_an_error(rank):
    with pytest.raises(hvd.OutOfSyncError, match="not on the root"):
        hvd.broadcast_parameters(make_model(0, rank == 0).collect_params())


def train(model, trainer, rows):
    for batch in np.random.default_rng(0).normal(size=(3, 2 * hvd.size(), 3)):
        batch = nd.array(batch[rows])
        with mx.autograd.record():
            loss = (model(batch[:, :2]) - batch[:, 2:]) ** 2
        loss.backward()
        trainer.step(len(batch))
    return flat(model)


@pytest.mark.parametrize("way", ["trainer", "fp16", "optimizer"])
def test_training_matches_one_process(way, rank, size, tmp_path):
    def optimizer():
        return mx.optimizer.SGD(momentum=0.9, learning_rate=0.05, clip_gradient=1)

    reference, model = make_model(0), make_model(0)
    expected = train(reference, gluon.Trainer(reference.collect_params(), optimizer()), slice(None))
    if way == "optimizer":
        trainer = gluon.Trainer(model.collect_params(), hvd.DistributedOptimizer(optimizer(), 2))
    else:
        compression = hvd.Compression.fp16 if way == "fp16" else hvd.Compression.none
        trainer = hvd.DistributedTrainer(model.collect_params(), optimizer(), None, compression)
    trainer.save_states(str(tmp_path / "states"))
    trainer.load_states(str(tmp_path / "states"))
    found = train(model, trainer, slice(rank, None, size))
    assert_allclose(found, expected, atol=1e-3 if way == "fp16" else 1e-6)
    assert len(set(hvd.allgather_object(found.tobytes()))) == 1

    trainer.set_learning_rate(0.5 if rank else 0.25)
    with pytest.raises(hvd.OutOfSyncError, match=r"rank 0: 0\.25"):
        train(model, trainer, slice(None))
    assert_array_equal(flat(model), found)


def test_stale_gradients_count_as_zeros(rank, size):
    parameters = [gluon.Parameter(name, shape=(1,), init="zeros") for name in "abc"]
    for parameter in parameters:
        parameter.initialize()
        parameter.grad()[:] = 100
    trainer = hvd.DistributedTrainer(parameters, "sgd", {"learning_rate": 1})
    with mx.autograd.record():
        loss = parameters[rank > 0].data() * size
    loss.backward()
    trainer.step(1, ignore_stale_grad=True)
    assert_allclose([each.data().asscalar() for each in parameters], [-1, 1 - size, 0], 1e-6)
