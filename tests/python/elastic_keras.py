"""Fits through a crash and a replacement as one process would, and ends with a mismatch."""

import os
import time
from pathlib import Path

import keras
import numpy as np
import pytest
from horovod.keras import elastic
from keras.callbacks import LambdaCallback
from keras_models import assert_alike, assert_same_on_all_ranks, flat, make_model

import ringrun.keras as hvd

EPOCHS, STEPS, BATCH = 3, 6, 4

hvd.init()
x, y = np.split(np.random.default_rng(0).normal(size=(STEPS * BATCH, 3)).astype("float32"), [2], 1)
is_first = not Path("crashed").exists() and hvd.rank() == 0
model = make_model(hvd.DistributedOptimizer(keras.optimizers.Adam(0.1)), seed=0 if is_first else 1)
state = hvd.elastic.KerasState(model, epoch=0, batch=0, trained=[])


def before_batch(batch, logs):
    if is_first and (state.epoch, batch) == (1, 3):
        Path("crashed").touch()
        os.kill(os.getpid(), 9)
    while (hvd.size(), state.epoch, batch) == (1, 1, 5):
        state.check_host_updates()
        time.sleep(0.05)


def after_batch(batch, logs):
    state.trained.append((state.epoch, batch, hvd.size()))


callbacks = [
    elastic.CommitStateCallback(state, batches_per_commit=2),
    LambdaCallback(on_train_batch_begin=before_batch, on_train_batch_end=after_batch),
    elastic.UpdateBatchStateCallback(state),
    elastic.UpdateEpochStateCallback(state),
    hvd.callbacks.BroadcastGlobalVariablesCallback(0),
    LambdaCallback(on_epoch_end=lambda epoch, logs: logs.update(score=float(epoch))),
    keras.callbacks.ReduceLROnPlateau("score", 0.5, patience=1, mode="min"),
]


@hvd.elastic.run
def train(state):
    print("starts at", state.epoch, state.batch, "with", hvd.size())
    assert_same_on_all_ranks(model)  # Before the broadcast callback would see to it.
    mine = slice(hvd.rank(), None, hvd.size())
    options = {"initial_epoch": state.epoch, "callbacks": callbacks, "shuffle": False}
    model.fit(x[mine], y[mine], BATCH // hvd.size(), EPOCHS, verbose=0, **options)


train(state)
alone = {(1, 2), (1, 3), (1, 4)}
assert state.trained == [(*at, 1 if at in alone else 2) for at in np.ndindex(EPOCHS, STEPS)]
reference = make_model(keras.optimizers.Adam(0.1))
reference.fit(x, y, BATCH, EPOCHS, verbose=0, shuffle=False)
assert_alike(model, reference, 1e-4)
assert flat([model.optimizer.learning_rate]) == pytest.approx(0.05)  # Halved after the last epoch.

with pytest.raises(ValueError, match="call its build"):
    hvd.elastic.KerasState(make_model("sgd", has_input=False))
with pytest.raises(ValueError, match="pass batch=0"):
    elastic.UpdateBatchStateCallback(hvd.elastic.KerasState(model))

if keras.config.backend() == "tensorflow":
    import elastic_tensorflow

    elastic_tensorflow.check()

print("matches")
hvd.barrier()


@hvd.elastic.run
def disagree(state):
    def loss(wanted, predicted):
        return predicted * keras.ops.sum(hvd.allreduce(np.ones(1 + hvd.rank(), "float32")))

    model.compile(model.optimizer, loss)
    model.fit(x, y, verbose=0)


disagree(state)
