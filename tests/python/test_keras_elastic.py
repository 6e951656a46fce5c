"""How Keras's elastic state and callbacks resume. elastic_keras.py has the real failures."""

import itertools

import numpy as np
import pytest
from keras.callbacks import EarlyStopping, LambdaCallback, LearningRateScheduler
from keras.optimizers import SGD
from keras_models import flat, make_model

import ringrun.keras as hvd
from ringrun.core import job
from ringrun.keras.elastic import CommitStateCallback, KerasState, UpdateBatchStateCallback

X, Y = np.zeros((6, 2), "float32"), np.arange(6, dtype="float32")[:, None]


@pytest.fixture
def reader():
    """A model that only notes the batches that it gets."""
    model = make_model(SGD(1.0), run_eagerly=True)
    seen = []
    model.train_step = lambda data: seen.append(int(data[1][0, 0])) or {}
    return model, seen


def fit(model, *callbacks, **options):
    options = {"x": X, "y": Y, "batch_size": 1, **options}
    model.fit(**options, callbacks=list(callbacks), shuffle=False, verbose=0)


@pytest.mark.parametrize(
    ("steps", "epoch", "batch", "expected"),
    [(None, 1, 4, [4, 5, *range(6)]), (2, 4, 1, [3, 4, 5]), (2, 2, 0, [4, 5, 0, 1])],
)
def test_fit_goes_on_where_it_would_have_been(reader, steps, epoch, batch, expected):
    model, seen = reader
    state = KerasState(model, epoch=epoch, batch=batch)
    fit(model, UpdateBatchStateCallback(state), epochs=2, steps_per_epoch=steps)
    assert (seen, state.batch) == (expected, 0)


def test_an_endless_stream_is_not_read_ahead(reader):
    model, seen = reader
    stream = ((X[:1], Y[:1] + number) for number in itertools.count())
    callback = UpdateBatchStateCallback(KerasState(model, batch=20))
    fit(model, callback, x=stream, y=None, batch_size=None, steps_per_epoch=22)
    assert len(seen) == 2
    assert seen[0] < 20


@pytest.mark.parametrize(("batch", "expected"), [(0, 0.25), (3, 0.5)])
def test_a_scheduler_acts_once_on_each_epoch(reader, batch, expected):
    model, _ = reader
    halving = LearningRateScheduler(lambda _, rate: rate / 2)
    fit(model, UpdateBatchStateCallback(KerasState(model, batch=batch)), halving, epochs=2)
    assert flat([model.optimizer.learning_rate]) == expected


def test_the_last_commit_has_the_best_weights_and_an_idle_fit_has_none(reader):
    model, _ = reader
    bias, state = model.weights[-1], KerasState(model)
    state.hold(0)

    def worsen(epoch, logs):
        logs["score"] = float(epoch)
        bias.assign([1.0 + epoch])

    stopping = EarlyStopping("score", mode="min", patience=1, restore_best_weights=True)
    commit = CommitStateCallback(state, batches_per_commit=100)
    fit(model, commit, LambdaCallback(on_epoch_end=worsen), stopping, epochs=5)
    fit(model, commit, epochs=0)
    bias.assign([0.0])
    state.restore()
    assert (flat([bias]), state.commit_number) == (1, 2)


def test_a_rank_that_lacks_the_commit_drops_its_accumulated_gradients(rank):
    model = make_model(hvd.DistributedOptimizer(SGD(), backward_passes_per_step=2))
    state = KerasState(model)
    held = model.optimizer._accumulated_gradients[-1]
    held.assign([1.0])
    state.commit_number = 1 if rank == 0 else 0
    hvd.elastic.run(lambda state: None)(state)
    assert flat([held]) == (rank == 0)


def test_a_new_rank_0_does_not_overwrite_a_better_model(reader, rank, tmp_path, monkeypatch):
    model, _ = reader
    monkeypatch.setattr(job, "is_elastic", lambda: True)
    file, saved = tmp_path / "best.weights.h5", []
    model.save_weights = lambda *_, **__: saved.append(score)
    for run, score in [("one", 2.0), ("one", 3.0), ("one", 1.0), ("another", 4.0)]:
        monkeypatch.setenv("TORCHELASTIC_RUN_ID", run)
        best = hvd.callbacks.BestModelCheckpoint("score", 0, True, "min", filepath=file)
        fit(model, LambdaCallback(on_epoch_end=lambda _, logs, s=score: logs.update(score=s)), best)
    assert saved == ([2, 1, 4] if rank == 0 else [])
