"""ringrun.keras's callbacks, and Keras's own beside them."""

import itertools

import keras
import numpy as np
import pytest
from keras.callbacks import EarlyStopping, LambdaCallback, ReduceLROnPlateau
from keras.optimizers import SGD, Adam
from keras_models import STEPS, all_data, assert_same_on_all_ranks, fit, flat, make_model
from numpy.testing import assert_allclose

import ringrun.keras as hvd
from ringrun.keras.callbacks import (
    BestModelCheckpoint,
    BroadcastGlobalVariablesCallback,
    LearningRateScheduleCallback,
    LearningRateWarmupCallback,
    MetricAverageCallback,
)


def distributed_model(*arguments, **options):
    return make_model(hvd.DistributedOptimizer(SGD(0.1, momentum=0.5)), *arguments, **options)


@pytest.mark.parametrize("has_input", [True, False])
def test_broadcast(has_input, rank):
    model = distributed_model(rank, has_input)
    model.optimizer.learning_rate = 0.1 / (rank + 1)
    fit(model, BroadcastGlobalVariablesCallback(0))
    assert_same_on_all_ranks(model)


def test_one_broadcast_callback_serves_several_models(rank):
    callback = BroadcastGlobalVariablesCallback(0)
    for _ in range(2):
        fit(model := distributed_model(rank), callback)
        assert_same_on_all_ranks(model)


def test_broadcast_leaves_local_layers_and_their_slots_alone(rank):
    keras.utils.set_random_seed(rank)
    own = [keras.layers.Dense(2 + rank), keras.layers.BatchNormalization(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(2), *own])
    model.compile(hvd.PartialDistributedOptimizer(Adam(), local_layers=own), "mse")
    fit(model, BroadcastGlobalVariablesCallback(0))
    shared, *_, last = (hvd.allgather_object(flat(each.weights).tobytes()) for each in model.layers)
    assert (len(set(shared)), len(set(last))) == (1, hvd.size())

    clipping = hvd.PartialDistributedOptimizer(Adam(global_clipnorm=1.0), local_layers=own)
    model.compile(clipping, "mse")
    with pytest.raises(ValueError, match="use clipnorm"):
        fit(model)


def test_ranks_that_train_alone_decide_alone(rank):
    members = hvd.add_process_set([0])
    model = make_model(hvd.DistributedOptimizer(SGD(), process_set=members))
    ours = BroadcastGlobalVariablesCallback(0), MetricAverageCallback()
    history = fit(model, *ours, EarlyStopping("loss", 100, patience=rank + 1), epochs=9)
    hvd.remove_process_set(members)
    assert len(history["loss"]) == rank + 2
    if rank == 0:
        assert len(fit(make_model(SGD()), EarlyStopping("loss", 100), epochs=9)["loss"]) == 2


def test_metrics_are_averaged(rank, size):
    more = {"number": rank, "vector": np.array([rank, 1]), "text": "stays"}
    noted = LambdaCallback(on_epoch_end=lambda _, logs: logs.update(more))
    history = fit(distributed_model(), noted, MetricAverageCallback())
    assert len(set(hvd.allgather_object(history["loss"][0]))) == 1
    assert_allclose([*history["number"], *history["vector"][0]], [(size - 1) / 2] * 2 + [1])
    assert history["text"] == ["stays"]


def test_every_order_of_callbacks_gives_one_decision(rank, size, tmp_path):
    # By itself, rank 0 would find the first epoch best, and the others would never stop.
    means, offsets = [3, 1, 2, 2, 2, 2], np.arange(6) * 10 * (size - 1 if rank == 0 else -1)
    score = LambdaCallback(
        on_epoch_end=lambda epoch, logs: logs.update(score=float(means[epoch] + offsets[epoch]))
    )
    watching = {"monitor": "score", "mode": "min"}
    model = distributed_model()
    orders = [*itertools.permutations("ARSB"), *itertools.permutations("RS")]
    for number, order in enumerate(orders):
        saved, folder = [], tmp_path / str(number)
        model.save = lambda path, saved=saved, **_: saved.append(path[-7])
        model.optimizer.learning_rate = 0.1
        made = {
            "A": MetricAverageCallback(),
            "R": ReduceLROnPlateau(**watching, patience=1, factor=0.5),
            "S": EarlyStopping(**watching, patience=2, restore_best_weights=True),
            "B": BestModelCheckpoint(**watching, filepath=folder / "{epoch}.keras"),
        }
        is_left_out = rank > 0 and number % 2
        callbacks = [made[key] for key in order if not (key == "B" and is_left_out)]
        history = fit(model, score, *callbacks, epochs=6, steps_per_epoch=1)
        assert history["score"] == means[:4], order
        assert_allclose(flat([model.optimizer.learning_rate]), 0.025)
        assert saved == (["1", "2"] if rank == 0 and "B" in order else []), order
        assert_same_on_all_ranks(model)


def test_only_one_rank_validates_and_saves(rank, tmp_path):
    model = distributed_model()
    best = BestModelCheckpoint(filepath=tmp_path / "best.keras")
    stop = EarlyStopping(min_delta=100)
    history = fit(model, best, stop, epochs=5, validation_data=None if rank else all_data())
    assert len(history["val_loss"]) == 2
    assert (tmp_path / "best.keras").exists() == (rank == 0)
    if rank == 0:
        assert hvd.load_model(tmp_path / "best.keras").count_params() == model.count_params()


def test_ranks_with_different_callbacks_get_the_fix(rank):
    model = distributed_model()
    with pytest.raises(hvd.OutOfSyncError, match=r"patience=1.*the same EarlyStopping"):
        fit(model, EarlyStopping("loss", patience=rank), epochs=2)
    with pytest.raises(hvd.OutOfSyncError, match="cooldown=1"):
        fit(model, ReduceLROnPlateau("loss", cooldown=rank))
    with pytest.raises(Exception, match="every rank the same"):
        fit(model, *[EarlyStopping("loss")] * (rank == 0), epochs=2)
    stopper = LambdaCallback(
        on_train_batch_end=lambda _, logs: setattr(model, "stop_training", not rank)
    )
    with pytest.raises(Exception, match="after MetricAverageCallback"):
        fit(model, stopper, MetricAverageCallback())


def test_warmup_schedule_and_momentum_correction(size):
    model, rates = distributed_model(), []
    history = fit(
        model,
        LearningRateWarmupCallback(0.1, warmup_epochs=2),
        LearningRateScheduleCallback(0.1, 0.5, start_epoch=2),
        LambdaCallback(
            on_train_batch_begin=lambda _, logs: rates.extend(flat([model.optimizer.learning_rate]))
        ),
        epochs=4,
    )
    rising = np.linspace(0.1 / size, 0.1, 2 * STEPS + 1)[1:]
    assert_allclose(rates, [*rising, *[0.1] * STEPS, *[0.05] * STEPS], 1e-6)
    assert_allclose(history["lr"], rates[STEPS - 1 :: STEPS])

    before, after = flat(model.optimizer.momentums), []
    look = LambdaCallback(
        on_train_batch_begin=lambda _, logs: after.append(flat(model.optimizer.momentums))
    )
    fit(model, LearningRateScheduleCallback(0.15, 1), look)
    assert_allclose(after[0], 3 * before, 1e-5)
