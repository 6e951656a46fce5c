"""ringrun.keras's optimizer on either back end, beside one process with the combined batch."""

import sys

import keras
import numpy as np
import pytest
from keras import ops
from keras.optimizers import SGD, Adam, AdamW, LossScaleOptimizer
from keras_models import STEPS, all_data, assert_alike, fit, fit_alone, flat, make_model

import ringrun.keras as hvd
from ringrun.core.steps import Step

ON_TENSORFLOW = keras.config.backend() == "tensorflow"
if ON_TENSORFLOW:
    import tensorflow as tf

    Disagreement = tf.errors.FailedPreconditionError
else:
    import torch

    Disagreement = hvd.OutOfSyncError

OPTIMIZERS = {
    "clipping and EMA": lambda: Adam(0.05, global_clipnorm=0.1, use_ema=True, ema_momentum=0.5),
    "accumulation": lambda: SGD(
        0.1, clipnorm=0.3, gradient_accumulation_steps=2, loss_scale_factor=8
    ),
    "schedule": lambda: AdamW(keras.optimizers.schedules.ExponentialDecay(0.05, 1, 0.5)),
}


@pytest.fixture
def exchanges(monkeypatch):
    calls, exchange = [], Step.exchange
    monkeypatch.setattr(Step, "exchange", lambda *given: calls.append(1) or exchange(*given))
    return calls


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_training_matches_one_process(kind, exchanges, monkeypatch):
    marks = []
    monkeypatch.setattr("ringrun.core.steps.mark_step", lambda: marks.append(1))
    reference = make_model(OPTIMIZERS[kind](), run_eagerly=True)
    model = make_model(hvd.DistributedOptimizer(OPTIMIZERS[kind]()), steps_per_execution=2)
    fit_alone(reference)
    fit(model)
    assert_alike(model, reference)
    assert len(exchanges) == len(marks) == STEPS // (2 if kind == "accumulation" else 1)


@pytest.mark.parametrize("averaged", [False, True])
def test_backward_passes_per_step(averaged, rank, size):
    variable = keras.Variable([0.0])
    optimizer = hvd.DistributedOptimizer(
        SGD(1.0), op=hvd.Sum, backward_passes_per_step=2, average_aggregated_gradients=averaged
    )
    optimizer.apply([ops.array([rank + 1.0])], [variable])
    assert flat([variable]) == 0
    optimizer.apply([ops.array([3.0]) if rank == 0 else None])
    assert flat([variable]) == -(sum(range(size + 1)) + 3) / (2 if averaged else 1)


@pytest.mark.parametrize("wrapper", ["compile", "user"])
def test_an_overflow_on_one_rank_skips_the_step_on_all(wrapper):
    x, y = all_data()
    y[1] = np.inf
    keras.config.set_dtype_policy("mixed_float16" if wrapper == "compile" else "float32")
    try:
        optimizers = [
            SGD(0.1) if wrapper == "compile" else LossScaleOptimizer(SGD(0.1)) for _ in "ab"
        ]
        reference = make_model(optimizers[0], run_eagerly=True)
        model = make_model(hvd.DistributedOptimizer(optimizers[1]))
    finally:
        keras.config.set_dtype_policy("float32")
    for each in reference, model:
        each.optimizer.initial_scale = 64.0
    fit_alone(reference, (x, y))
    fit(model, data=(x, y))
    assert_alike(model, reference, 2e-3 if wrapper == "compile" else 1e-5)
    assert list(flat([model.optimizer.dynamic_scale, model.optimizer.iterations])) == [
        32,
        STEPS - 1,
    ]


@pytest.mark.filterwarnings("ignore:Gradients do not exist")
def test_missing_gradients_and_local_variables(rank, size):
    everywhere, on_one, nowhere, local = variables = [keras.Variable(1.0) for _ in range(4)]
    optimizer = hvd.DistributedOptimizer(SGD(1.0, weight_decay=0.5))
    optimizer.register_local_var(local)
    gradient = ops.array(float(size))
    optimizer.apply([gradient, gradient if rank == 0 else None, None, gradient * rank], variables)
    found = flat([everywhere, on_one, nowhere, local])
    np.testing.assert_allclose(found, [0.5 - size, -0.5, 1, 0.5 - rank], 1e-6)


def test_embeddings(size):
    def with_table(optimizer):
        keras.utils.set_random_seed(0)
        layers = (
            keras.Input([1], dtype="int32"),
            keras.layers.Embedding(5, 1),
            keras.layers.Flatten(),
        )
        model = keras.Sequential(list(layers))
        model.compile(optimizer, "mse")
        return model

    y = all_data()[1]
    data = np.arange(len(y)).reshape(-1, 1) % 5, y
    reference, model = with_table(SGD(0.1)), with_table(hvd.DistributedOptimizer(SGD(0.1)))
    fit_alone(reference, data)
    fit(model, data=data)
    assert_alike(model, reference)


def test_different_rates_stop_the_step(rank):
    model = make_model(hvd.DistributedOptimizer(SGD(0.5 if rank else 0.25)))
    before = flat(model.weights)
    with pytest.raises(Disagreement, match=r"(?s)rank 0: 0\.25; .*MetricAverageCallback"):
        fit(model)
    assert np.array_equal(flat(model.weights), before)
    optimizer = hvd.DistributedOptimizer(SGD(rank + 1.0), check_learning_rates=False)
    optimizer.apply([ops.array(1.0)], [variable := keras.Variable(0.0)])
    assert flat([variable]) == -rank - 1


def test_ranks_outside_the_process_set_train_alone(rank):
    members = hvd.ProcessSet([0])
    optimizer = hvd.DistributedOptimizer(SGD(1.0), process_set=members)
    variable = keras.Variable(0.0)
    with pytest.raises(Exception, match="add_process_set"):
        optimizer.apply([ops.array(1.0)], [variable])
    hvd.add_process_set(members)
    optimizer.apply([ops.array(rank + 1.0)], [variable])
    hvd.remove_process_set(members)
    assert flat([variable]) == -rank - 1


def test_an_uneven_epoch_with_join(rank, size):
    model = make_model(hvd.DistributedOptimizer(SGD(0.1)))
    fit(model, steps_per_epoch=rank + 1)
    hvd.broadcast_variables([*model.weights, *model.optimizer.variables], hvd.join())
    assert flat([model.optimizer.iterations]) == size


def test_a_saved_model_resumes_and_opens_without_ringrun(tmp_path, rank):
    model = make_model(hvd.DistributedOptimizer(Adam(0.05)))
    fit(model)
    model.optimizer.learning_rate = 0.01
    model.save(path := tmp_path / "model.keras")
    assert "apply" not in vars(keras.models.load_model(path).optimizer)
    fit(model)
    # Only the root has the checkpoint.
    resumed = make_model(hvd.DistributedOptimizer(Adam()), 1) if rank else hvd.load_model(path)
    fit(resumed, hvd.callbacks.BroadcastGlobalVariablesCallback(0))
    assert_alike(resumed, model, 1e-7)


@pytest.mark.skipif(not ON_TENSORFLOW, reason="XLA is TensorFlow's")
def test_auto_avoids_xla_beside_a_gpu_and_true_names_the_fix(monkeypatch):
    with monkeypatch.context() as patch:
        gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
        patch.setattr(tf.config, "list_physical_devices", lambda *_: [gpu])
        assert not make_model(hvd.DistributedOptimizer(SGD())).jit_compile
        patch.setattr("ringrun.core.job.is_initialized", lambda: False)
        assert make_model(SGD()).jit_compile
    with pytest.raises(ValueError, match="jit_compile=False"):
        fit(make_model(hvd.DistributedOptimizer(SGD()), jit_compile=True))


@pytest.mark.skipif(ON_TENSORFLOW, reason="needs the other back end")
def test_torch_compile_and_no_tensorflow():
    reference = make_model(SGD(0.1))
    model = make_model(hvd.DistributedOptimizer(SGD(0.1)), jit_compile=True)
    fit_alone(reference)
    with torch.compiler.set_stance(force_backend="eager"):  # Inductor would take a minute.
        fit(model)
    assert_alike(model, reference)
    assert not {"tensorflow", "ringrun.tensorflow"} & sys.modules.keys()


def test_collectives_on_plain_values(rank, size):
    found = hvd.allreduce(float(rank)), hvd.broadcast(rank, 1), hvd.allgather(np.array([rank]))
    assert list(flat(found)) == [(size - 1) / 2, 1, *range(size)]
    assert flat([hvd.reducescatter(list(range(size)), op=hvd.Sum)]) == rank * size


def test_bad_arguments():
    built = SGD()
    built.build([keras.Variable(1.0)])
    for optimizer, options, message in (
        ("sgd", {}, "such as Adam"),
        (LossScaleOptimizer(hvd.DistributedOptimizer(SGD())), {}, "already"),
        (SGD(), {"op": hvd.Adasum}, "Average or Sum"),
        (SGD(), {"backward_passes_per_step": 0}, "1 or more"),
        (built, {"backward_passes_per_step": 2}, "not yet built"),
    ):
        with pytest.raises(ValueError, match=message):
            hvd.DistributedOptimizer(optimizer, **options)
