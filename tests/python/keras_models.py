"""A small regression, for the tests of ringrun.keras."""

import keras
import numpy as np
from numpy.testing import assert_allclose

import ringrun.keras as hvd

STEPS, SHARE = 4, 2


def make_model(optimizer, seed=0, has_input=True, **options):
    keras.utils.set_random_seed(seed)
    layers = [keras.layers.Dense(3, "tanh"), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input([2]), *layers] if has_input else layers)
    model.compile(optimizer, "mse", **options)
    return model


def all_data():
    values = np.random.default_rng(0).normal(size=(STEPS * SHARE * hvd.size(), 3))
    return values[:, :2].astype(np.float32), values[:, 2:].astype(np.float32)


def fit(model, *callbacks, data=None, **options):
    """Trains on this rank's share of each batch."""
    x, y = (each[hvd.rank() :: hvd.size()] for each in data or all_data())
    return model.fit(x, y, SHARE, callbacks=callbacks, shuffle=False, verbose=0, **options).history


def fit_alone(model, data=None, **options):
    x, y = data or all_data()
    return model.fit(x, y, SHARE * hvd.size(), shuffle=False, verbose=0, **options).history


def flat(variables):
    return np.concatenate([keras.ops.convert_to_numpy(each).ravel() for each in variables])


def assert_same_on_all_ranks(model):
    values = flat([*model.weights, *model.optimizer.variables])
    assert len(set(hvd.allgather_object(values.tobytes()))) == 1


def assert_alike(model, reference, tolerance=1e-5):
    assert_allclose(flat(model.weights), flat(reference.weights), atol=tolerance, equal_nan=False)
    assert_same_on_all_ranks(model)
