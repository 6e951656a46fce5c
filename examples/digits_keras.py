"""Trains a classifier on scikit-learn's handwritten digits, with Keras on TensorFlow or PyTorch.

    ringrun -np 4 python examples/digits_keras.py

Each rank takes its share of every batch, so any number of ranks that divides the batch gives the
same weights.
"""

import argparse

import keras
import numpy as np
from sklearn.datasets import load_digits

import ringrun.keras as hvd

BATCH = 64
TRAINING_IMAGES = 24 * BATCH


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--save", help="a .npz file for the weights")
    options = parser.parse_args()

    hvd.init()
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32)
    mine = slice(hvd.rank(), TRAINING_IMAGES, hvd.size())
    held_out = slice(TRAINING_IMAGES + hvd.rank(), TRAINING_IMAGES + 4 * BATCH, hvd.size())

    keras.utils.set_random_seed(hvd.rank())
    model = keras.Sequential(
        [keras.Input([64]), keras.layers.Dense(128, "tanh"), keras.layers.Dense(10)]
    )
    model.compile(
        hvd.DistributedOptimizer(keras.optimizers.SGD(0.1, momentum=0.9)),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    history = model.fit(
        images[mine],
        labels[mine],
        batch_size=BATCH // hvd.size(),
        epochs=options.epochs,
        validation_data=(images[held_out], labels[held_out]),
        shuffle=False,
        verbose=0,
        callbacks=[
            hvd.callbacks.BroadcastGlobalVariablesCallback(root_rank=0),
            hvd.callbacks.MetricAverageCallback(),
            keras.callbacks.ReduceLROnPlateau(patience=1, min_delta=0.02),
        ],
    ).history

    if hvd.rank() == 0:
        for epoch, (rate, accuracy) in enumerate(
            zip(history["learning_rate"], history["val_accuracy"], strict=True), 1
        ):
            print(f"epoch {epoch}: learning rate {rate:.2g}, accuracy {accuracy:.3f}")
        if options.save:
            np.savez(options.save, *model.get_weights())


if __name__ == "__main__":
    main()
